"""From a checkpoint to a model."""

import warnings
from collections.abc import Mapping
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope

from hpm_mm.apis.overrides import value_at
from hpm_mm.apis.target_kind import predicts_normalized_pixels
from hpm_mm.checkpoints import load_weights, native, read_checkpoint
from hpm_mm.checkpoints.sources import Source
from hpm_mm.datasets.images import COLOR_CHANNELS
from hpm_mm.errors import CheckpointWarning, UsageError, config_mistakes, did_you_mean
from hpm_mm.models import HPM, HPMEncoder
from hpm_mm.models.uninitialized import WithoutRandomWeights

_PARTS = (*HPM.PARTS, 'target_generator')
# A registry imports and calls whatever these name, so a file must never supply them.
_CODE_KEYS = ('type', '_scope_', 'init_cfg')
# A file of another project may show these neither in its tensors nor in a config.
_OPEN_KEYS = ('backbone.arch.num_heads', 'backbone.img_size', 'neck.num_heads')
_GUESSES = {
    'heads': ('backbone.arch.num_heads', 'number of attention heads: {} are assumed'),
    'normalization': ('data_preprocessor.mean', "normalisation: ImageNet's is assumed"),
    'size': ('backbone.img_size', ''),  # a square, which is too usual to mention
    'target': ('head.norm_pix', ''),  # the decoder's output tells
}


def load_model(checkpoint: Source, **overrides: dict[str, Any]) -> HPM:
    """The model in a checkpoint: float32, on the CPU, in eval mode.

    Args:
        checkpoint: A file in any known layout, a folder, a URL, a zoo name or a Hugging Face id.
        overrides: Settings that leave the tensors as they are, by part: `head=dict(norm_pix=True)`.
    """
    for part in overrides.keys() - set(_PARTS):
        raise UsageError(f'The model has no part {part}.{did_you_mean(part, _PARTS)}')
    contents = read_checkpoint(checkpoint)
    return build_model(contents, model_settings(contents, checkpoint, overrides))


def load_encoder(checkpoint: Source) -> HPM:
    """The same, without the time and memory that the decoders and the teacher take."""
    contents = read_checkpoint(checkpoint)
    return build_model(contents, model_settings(contents, checkpoint, encoder_only=True))


def build_model(contents: native.Checkpoint, settings: native.Settings) -> HPM:
    weights = contents['state_dict']
    # The program may have set the scope of another toolbox, which does not know these parts.
    own_scope = DefaultScope.overwrite_default_scope('mmpretrain')
    with config_mistakes(), own_scope, WithoutRandomWeights():
        model = HPM(**settings) if 'neck' in settings else HPMEncoder(**settings)
    if 'neck' not in settings:
        weights = native.encoder_alone(weights)
    load_weights(model, weights)
    return model.eval()


def model_settings(
    contents: native.Checkpoint,
    source: Source,
    overrides: Mapping[str, Any] | None = None,
    encoder_only: bool = False,
) -> native.Settings:
    """The arguments of a pre-training checkpoint's parts, and a warning for any that we guess."""
    native.require_pretraining(contents, source)
    saved = native.settings_of(contents)
    names = HPM.PARTS if 'neck' in saved and not encoder_only else HPMEncoder.PARTS
    if 'neck' in names and 'target_generator' in saved:
        names = _PARTS
    with config_mistakes():
        parts = Config(
            {name: {k: v for k, v in saved[name].items() if k not in _CODE_KEYS} for name in names}
        )
        parts.merge_from_dict(dict(overrides or {}))
    settings = parts.to_dict()
    for part in settings.keys() - set(names):
        what = 'pixel model' if 'neck' in names else 'encoder'
        raise UsageError(f'Only the {what} of {source} is loaded, which has no {part} to set.')
    for key in _OPEN_KEYS:
        if key.partition('.')[0] in names and value_at(settings, key) is None:
            raise UsageError(
                f'{source} does not record {key}, and its tensors do not tell. Give it to '
                f'`hpm_mm.load_model`, or convert the file once: hpm publish FILE OUT_DIR '
                f'--cfg-options model.{key}=VALUE'
            )

    notes = list(native.header_of(contents).get('notes', []))
    if settings.get('masking', {}).get('kind') == 'custom':
        notes += ["does not hold its author's own masking, so as loaded it draws standard masks"]
    assumed = still_assumed(contents, overrides)
    if (
        'target' in assumed
        and 'head' in names
        and settings['backbone']['in_channels'] == COLOR_CHANNELS
    ):
        settings['head']['norm_pix'] = predicts_normalized_pixels(build_model(contents, settings))
    for name in assumed:
        key, guess = _GUESSES[name]
        notes += [f'does not record its {guess.format(value_at(settings, key))}'] if guess else []
    for note in notes:
        warnings.warn(f'{source} {note}.', CheckpointWarning, stacklevel=3)
    return settings


def still_assumed(contents: native.Checkpoint, overrides: Mapping[str, Any] | None) -> list[str]:
    given = Config()
    given.merge_from_dict(dict(overrides or {}))
    assumed = native.header_of(contents).get('assumed', [])
    return [
        name
        for name, (key, _) in _GUESSES.items()
        if name in assumed and value_at(given, key) is None
    ]


def model_overrides(cfg_options: Mapping[str, Any]) -> dict[str, Any]:
    """For a command that has no config, and whose options can only be about the checkpoint."""
    for key in cfg_options:
        if not key.startswith(tuple(f'model.{part}.' for part in _PARTS)):
            raise UsageError(
                f'Here --cfg-options takes only settings of the model, such as '
                f'model.backbone.arch.num_heads=12; not {key}.'
            )
    return {key.removeprefix('model.'): value for key, value in cfg_options.items()}


def stated_by(cfg_options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a command's options that say what a checkpoint leaves open."""
    keys = ['backbone.arch.num_heads', 'data_preprocessor.mean', 'data_preprocessor.std']
    return {key: cfg_options[f'model.{key}'] for key in keys if f'model.{key}' in cfg_options}
