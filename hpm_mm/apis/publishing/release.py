"""What a release holds, gathered from a checkpoint and its work dir."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine.config import Config

from hpm_mm.apis.loading import build_model, model_overrides, model_settings, still_assumed
from hpm_mm.apis.overrides import value_at
from hpm_mm.apis.publishing.public_config import public_config, start_of
from hpm_mm.apis.publishing.run_record import read_log, read_results
from hpm_mm.checkpoints import locate_checkpoint, native, read_checkpoint
from hpm_mm.checkpoints.config_literals import saved_config, unreadable_entries
from hpm_mm.checkpoints.lineage import Lineage, lineage_from, lineage_of
from hpm_mm.checkpoints.public_names import short_name, without_secrets
from hpm_mm.checkpoints.sources import Source
from hpm_mm.compat.config_text import config_text
from hpm_mm.errors import CheckpointWarning, UsageError
from hpm_mm.models.backbone import ARCHS
from hpm_mm.models.masking import masking_config
from hpm_mm.models.parts import PART_TYPES
from hpm_mm.models.targets import target_config

NAME_PREFIXES = {
    'MaskRCNN': 'mask-rcnn_',
    'FasterRCNN': 'faster-rcnn_',
    'EncoderDecoder': 'upernet_',
}


@dataclass
class Release:
    checkpoint: native.Checkpoint
    config: Config
    log: str

    @property
    def record(self) -> dict[str, Any]:
        """`name`, `is_teacher`, and what `read_results` gives. A second release keeps them."""
        return self.header['release']

    @property
    def name(self) -> str:
        return self.record['name']

    @property
    def header(self) -> dict[str, Any]:
        return native.header_of(self.checkpoint)

    @property
    def data_name(self) -> str | None:
        root = self.setting('train_dataloader.dataset.data_root')
        return root and root.removeprefix('data/')

    @property
    def total_batch(self) -> int | None:
        processes = self.header.get('num_processes') or self.setting('num_processes')
        if not (processes and (size := self.setting('train_dataloader.batch_size'))):
            return None
        return processes * size * (self.setting('optim_wrapper.accumulative_counts') or 1)

    @property
    def epochs(self) -> int | None:
        """Those done, in a run that counts epochs."""
        return self.setting('train_cfg.max_epochs') and self.checkpoint['meta'].get('epoch')

    @property
    def num_parameters(self) -> int:
        return sum(tensor.numel() for tensor in self.checkpoint['state_dict'].values())

    def setting(self, key: str) -> Any:
        return value_at(self.config, key)


def prepare_release(
    source: Source, name: str | None, encoder_only: bool, teacher: bool, options: Mapping[str, Any]
) -> Release:
    contents = read_checkpoint(source)
    header, config = dict(native.header_of(contents)), saved_config(contents)
    if lost := ', '.join(unreadable_entries(contents)):
        message = f"The release's config lacks {lost}: only plain values can be published."
        warnings.warn(message, CheckpointWarning, stacklevel=3)
    header['lineage'] = _lineage(contents, config, source)
    if kind := native.downstream_kind(contents):
        if encoder_only or teacher or options:
            raise UsageError(
                f'{source} holds a fine-tuned {kind}, which is published as it is. '
                f'--encoder-only, --teacher and --cfg-options are for pre-training checkpoints.'
            )
        if 'model' not in config:
            raise UsageError(f'{source} does not hold its config as plain values.')
        weights = contents['state_dict']
    else:
        if teacher:
            contents = native.with_teacher_as_student(contents, source)
        overrides = model_overrides(options)
        model = build_model(contents, model_settings(contents, source, overrides, encoder_only))
        weights = {k: v for k, v in model.state_dict().items() if not k.startswith('teacher.')}
        if target := _public_settings(header['model']).get('target_generator'):
            header['target'] = target  # the card names it, also for an encoder alone
        if _has_shallow_predictor(header['model']):
            header['is_fast'] = True
        header.update(
            model=_public_settings(model.settings),
            assumed=[name for name in still_assumed(contents, overrides) if name != 'target'],
        )
        if encoder_only:
            header.pop('warm_start', None)
        config = dict(custom_imports=dict(imports=['hpm_mm']), default_scope='mmpretrain') | config
        config['model'] = _model_config(model, config.get('model', {}))
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise UsageError(f'{source} holds weights that are not finite. Publish an earlier one.')

    path, public = locate_checkpoint(source), Config(public_config(config, header['lineage']))
    results = read_results(path, contents['meta'], config)
    is_teacher = teacher or header.get('release', {}).get('is_teacher', False)
    header['release'] = dict(results, is_teacher=is_teacher) | (dict(knn={}) if teacher else {})
    kept = ('epoch', 'iter', *(['dataset_meta'] if kind else []))
    meta = {key: contents['meta'][key] for key in kept if key in contents['meta']}
    meta.update(hpm_mm=header, cfg=config_text(public))
    checkpoint = dict(state_dict={key: value.clone() for key, value in weights.items()}, meta=meta)
    release = Release(native.plain(checkpoint), public, read_log(path, contents['meta']))
    release.record['name'] = name or _default_name(release)
    return release


def _lineage(contents: native.Checkpoint, config: dict[str, Any], source: Source) -> Lineage:
    if 'lineage' in native.header_of(contents):
        return lineage_of(contents)
    if 'is_mae' in native.header_of(contents):  # another project's file
        return lineage_from(contents, source)
    # Version 0.1.0 recorded its start only in its config.
    start = start_of(config)
    return [dict(name=short_name(Path(without_secrets(start))), is_mae=False)] if start else []


def _has_shallow_predictor(settings: native.Settings) -> bool:
    neck, has_predictor = settings.get('neck', {}), settings.get('head', {}).get('pred_loss')
    return bool(has_predictor) and native.predictor_depth(settings) < neck['num_layers']


def _public_settings(settings: native.Settings) -> native.Settings:
    """A target's weights may lie on this machine."""
    return public_config(dict(model=settings), lineage=[])['model']


def _model_config(model: Any, trained_with: dict[str, Any]) -> dict[str, Any]:
    saved = model.settings
    parts = {
        part: {'type': PART_TYPES[part], **(trained_with.get(part) or {}), **saved[part]}
        for part in model.PARTS
    }
    if kind := saved.get('masking', {}).get('kind'):
        own = kind == 'custom' and trained_with.get('masking')
        parts['masking'] = own or masking_config(saved['masking'])
    if target := saved.get('target_generator'):
        own = target['kind'] == 'custom' and trained_with.get('target_generator')
        parts['target_generator'] = own or target_config(target)
    return {'type': type(model).__name__, **(trained_with if 'neck' in parts else {}), **parts}


def _default_name(release: Release) -> str:
    """Such as hpm_vit-base-p16_200e_photos, or mask-rcnn_vit-base-p16_hpm-pre_12e_coco."""
    settings, kind = release.header['model'], release.header.get('downstream')
    arch = settings['backbone'].get('arch', {})
    sizes = (size for size, shape in ARCHS.items() if shape.items() <= arch.items())
    size = next(sizes, f'd{arch.get("embed_dims")}-l{arch.get("num_layers")}')
    vit = f'vit-{size}-p{settings["backbone"].get("patch_size")}'
    if kind:
        is_probe = release.setting('model.backbone.frozen')
        words = [f'{NAME_PREFIXES.get(kind, "")}{vit}_hpm-pre', 'linear' * bool(is_probe)]
    else:
        words = [
            'hpm',
            vit + '-fast' * release.header.get('is_fast', False),
            'teacher' * release.record['is_teacher'],
            'encoder' * ('neck' not in settings),
        ]
    if steps := release.checkpoint['meta'].get('iter'):
        words.append(f'{release.epochs}e' if release.epochs else f'{steps}it')
    words.append(_slug(release.data_name) if release.data_name else '3rdparty')
    return '_'.join(filter(None, words))


def _slug(folder: str) -> str:
    return re.sub(r'[^a-z0-9]+', '-', folder.partition('/')[0].lower())[:40].strip('-')
