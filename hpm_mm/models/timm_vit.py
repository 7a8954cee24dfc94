"""Any ViT of timm, frozen, as the source of a feature target. B batch, N patches, D width."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from hpm_mm.checkpoints import load_weights, locate_checkpoint
from hpm_mm.checkpoints.files import read_file
from hpm_mm.checkpoints.foreign import tensors_of
from hpm_mm.checkpoints.sources import HUB_PREFIX
from hpm_mm.checkpoints.stated import HUB_CONFIG, PIXEL_MAX
from hpm_mm.errors import UsageError, did_you_mean


class TimmViT:
    """`TimmTarget` describes the arguments. `student` is the settings of its backbone."""

    def __init__(
        self, model: str, checkpoint: str | None, project: bool | None, student: dict[str, Any]
    ) -> None:
        self.name, self.img_size = model, tuple(student['img_size'])
        # Its throwaway first weights must not change what the run draws.
        with _blaming_target(model), torch.random.fork_rng(devices=[]):
            name, own_weights = _find(model, has_own_weights=checkpoint is None)
            _require_same_patches(_outline(name), student)
            self.network = network = _create(name, img_size=self.img_size)
            if not (_is_clip(network) if project is None else project):
                network.reset_classifier(0)
            _load(network, checkpoint or own_weights)
            _restore_quick_gelu(network)
        network.requires_grad_(False).eval()
        self.width: int = network.num_classes or network.embed_dim
        # Tells these weights from others, whatever the file or the image size.
        last_block = torch.cat([each.flatten() for each in network.blocks[-1].parameters()])
        self.fingerprint = hashlib.sha256(last_block.numpy().tobytes()).hexdigest()[:12]
        self.mean, self.std = (
            PIXEL_MAX * torch.tensor(network.pretrained_cfg[key]).view(-1, 1, 1)
            for key in ('mean', 'std')
        )

    def patch_tokens(self, pixels: Tensor) -> Tensor:
        """RGB from 0 to 255, (B, C, height, width) -> (B, N, D), after the final norm."""
        if pixels.shape[-2:] != self.img_size:
            raise UsageError(
                f'The target {self.name} was loaded for images of {self.img_size}, not '
                f'{tuple(pixels.shape[-2:])}.'
            )
        if pixels.device != self.mean.device:
            self.network.to(pixels.device)
            self.mean, self.std = self.mean.to(pixels.device), self.std.to(pixels.device)
        tokens = self.network.forward_features((pixels - self.mean) / self.std)
        # A model that pools by averaging has its final norm after the pooling.
        tokens = self.network.fc_norm(tokens[:, self.network.num_prefix_tokens :])
        return self.network.head(tokens)


def absolute_if_local(name: str) -> str:
    return os.path.abspath(path) if os.path.exists(path := os.path.expanduser(name)) else name


def patch_size_of(model: str, has_own_weights: bool) -> int:
    with _blaming_target(model):
        return _outline(_find(model, has_own_weights)[0]).patch_embed.patch_size[0]


@contextmanager
def _blaming_target(model: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # timm fails in many ways on a wrong name, config or file
        raise UsageError(f'The target {model} cannot be used. {error}') from error


def _find(model: str, has_own_weights: bool) -> tuple[str, str]:
    """The name under which timm builds `model`, and where its weights are."""
    import timm  # takes a second, which a run on pixels is spared

    name = model.removeprefix(HUB_PREFIX).removeprefix('timm/')
    if os.path.isfile(os.path.expanduser(model)):
        raise UsageError(
            'A file does not say which network it holds. Give that as the model, such as '
            'vit_base_patch16_224.dino, and the file as model.target_generator.checkpoint.'
        )
    if '/' not in name and not os.path.isdir(model) and timm.is_model(name):
        if not has_own_weights and '.' not in name and len(timm.list_pretrained(f'{name}.*')) > 1:
            raise UsageError(
                f'Its normalisation depends on its weights, so add their tag, as in '
                f'{timm.list_pretrained(f"{name}.*")[0]}.'
            )
        stated: Any = timm.get_pretrained_cfg(name)
        if has_own_weights and not stated.has_weights:
            raise UsageError('timm has no weights for it: set model.target_generator.checkpoint.')
        return name, HUB_PREFIX + stated.hf_hub_id if stated.hf_hub_id else stated.url
    if '/' not in model and not os.path.isdir(model):
        raise UsageError(f'timm has no such model.{did_you_mean(name, timm.list_pretrained())}')
    weights = locate_checkpoint(model)
    if not weights.with_name(HUB_CONFIG).is_file():
        raise UsageError(f'It has no {HUB_CONFIG} of timm. `hpm export --to timm` writes one.')
    return f'local-dir:{weights.parent}', str(weights)


def _create(name: str, **arguments: object) -> Any:
    import timm

    try:
        return timm.create_model(name, **arguments)  # type: ignore[arg-type]
    except KeyError as error:
        raise UsageError(f"Its {HUB_CONFIG} is not timm's: it lacks {error}.") from error


def _outline(name: str) -> Any:
    """The network without its memory."""
    with torch.device('meta'):
        network = _create(name)
    if not all(hasattr(network, part) for part in ('patch_embed', 'num_prefix_tokens', 'fc_norm')):
        raise UsageError(f'It is a {type(network).__name__}, and a plain ViT is needed.')
    return network


def _require_same_patches(network: Any, student: dict[str, Any]) -> None:
    patch_size, channels = network.patch_embed.patch_size[0], len(network.pretrained_cfg['mean'])
    if patch_size != student['patch_size']:
        raise UsageError(
            f"Its patches have {patch_size} pixels and the student's {student['patch_size']}, so "
            f'their grids differ. Set model.backbone.patch_size={patch_size}, or take another.'
        )
    if channels != student['in_channels']:
        raise UsageError(f'It takes {channels} channels, and the student {student["in_channels"]}.')


def _is_clip(network: Any) -> bool:
    """One that was fine-tuned has a classifier where the projection was."""
    stated = network.pretrained_cfg
    return 'clip' in stated['architecture'] and 'ft_' not in (stated.get('tag') or '')


def _load(network: Any, source: str) -> None:
    """Every tensor, or an error. timm's own loading lets some go missing when it drops a head."""
    weights = tensors_of(read_file(locate_checkpoint(source)))
    weights = {key.removeprefix('module.'): value for key, value in weights.items()}
    # Each family's filter renames its authors' tensors, and resizes the position table.
    family = sys.modules[type(network).__module__]
    if hasattr(family, 'checkpoint_filter_fn'):
        weights = family.checkpoint_filter_fn(weights, network)
    if not network.num_classes:
        weights = {key: value for key, value in weights.items() if not key.startswith('head')}
    load_weights(network, weights)


def _restore_quick_gelu(network: Any) -> None:
    """timm builds some CLIP models with another activation than they had, and notes that."""
    import timm

    name = '{architecture}.{tag}'.format_map({'tag': '', **network.pretrained_cfg})
    notes = timm.is_model_pretrained(name) and timm.get_pretrained_cfg_value(name, 'notes')
    if 'QuickGELU' in str(notes):
        for block in network.blocks:
            block.mlp.act = timm.layers.create_act_layer('quick_gelu')
