"""An encoder in the layout of another project, with what that needs to load it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from hpm_mm.checkpoints import layouts
from hpm_mm.checkpoints.files import SAFETENSORS, write_file
from hpm_mm.checkpoints.key_map import KeyMap
from hpm_mm.checkpoints.layouts import Weights
from hpm_mm.checkpoints.native import EXPORT_KEY
from hpm_mm.checkpoints.stated import HUB_CONFIG, HUB_PREPROCESSOR, HUB_WEIGHTS, PIXEL_MAX
from hpm_mm.errors import UsageError

TIMM_SIZES = {192: 'tiny', 384: 'small', 1024: 'large'}  # `model_args` has the last word
BICUBIC = 3  # Pillow's number for it


@dataclass
class Encoder:
    weights: Weights  # under `backbone.`
    arch: dict[str, int]
    img_size: tuple[int, int]
    patch_size: int
    mean: list[float]  # for each channel, in RGB order, for pixels from 0 to 255
    std: list[float]
    norm_eps: float
    is_mae: bool
    assumed: list[str]  # what the source file did not record

    def named_as(self, layout: KeyMap) -> Weights:
        return {str(layout.to_theirs(key)): value for key, value in self.weights.items()}

    def in_unit_range(self, name: str) -> list[float]:
        return [round(value / PIXEL_MAX, 9) for value in getattr(self, name)]

    @property
    def mlp_ratio(self) -> float:
        ratio = self.arch['feedforward_channels'] / self.arch['embed_dims']
        return int(ratio) if ratio.is_integer() else ratio

    @property
    def settings(self) -> dict[str, Any]:
        """What goes into every file, for its user and for reading it back."""
        return dict(
            backbone=dict(arch=self.arch, img_size=self.img_size, patch_size=self.patch_size),
            data_preprocessor=dict(mean=self.mean, std=self.std),
            is_mae=self.is_mae,
            assumed=self.assumed,
        )


class Format(NamedTuple):
    write: Callable[[Encoder, Path], None]
    usage: Callable[[Encoder, Path], str]  # how its project loads what was written
    suffix: str | None  # that of its single file, if it has such a form
    is_folder: bool  # whether it has the form of a folder


def _timm_arguments(encoder: Encoder) -> dict[str, Any]:
    return dict(
        img_size=encoder.img_size,
        patch_size=encoder.patch_size,
        in_chans=len(encoder.mean),
        embed_dim=encoder.arch['embed_dims'],
        depth=encoder.arch['num_layers'],
        num_heads=encoder.arch['num_heads'],
        mlp_ratio=encoder.mlp_ratio,
    )


def _timm_architecture(encoder: Encoder) -> str:
    return f'vit_{TIMM_SIZES.get(encoder.arch["embed_dims"], "base")}_patch16_224'


def _write_timm(encoder: Encoder, out: Path) -> None:
    if not out.is_dir():
        return _write_safetensors(encoder.named_as(layouts.TIMM), encoder, out)
    _write_safetensors(encoder.named_as(layouts.TIMM), encoder, out / HUB_WEIGHTS[0])
    _write_json(
        out / HUB_CONFIG,
        architecture=_timm_architecture(encoder),
        num_classes=0,
        num_features=encoder.arch['embed_dims'],
        global_pool='token',
        model_args=_timm_arguments(encoder),
        pretrained_cfg=dict(
            input_size=(len(encoder.mean), *encoder.img_size),
            fixed_input_size=True,
            interpolation='bicubic',
            crop_pct=224 / 256,
            crop_mode='center',
            mean=encoder.in_unit_range('mean'),
            std=encoder.in_unit_range('std'),
            num_classes=0,
            first_conv='patch_embed.proj',
            classifier='head',
        ),
    )


def _timm_usage(encoder: Encoder, out: Path) -> str:
    if out.is_dir():
        return f'timm.create_model({f"local-dir:{out}"!r}, pretrained=True)'
    arguments = _as_code(**_timm_arguments(encoder), num_classes=0, checkpoint_path=str(out))
    return (
        f'timm.create_model({_timm_architecture(encoder)!r}, {arguments})\n'
        f'{_as_code(mean=encoder.in_unit_range("mean"), std=encoder.in_unit_range("std"))}'
    )


def _write_transformers(encoder: Encoder, out: Path) -> None:
    weights = layouts.split_qkv(encoder.named_as(layouts.TRANSFORMERS))
    _write_safetensors(weights, encoder, out / HUB_WEIGHTS[0])
    height, width = encoder.img_size
    _write_json(
        out / HUB_CONFIG,
        model_type='vit',
        architectures=['ViTModel'],
        hidden_size=encoder.arch['embed_dims'],
        num_hidden_layers=encoder.arch['num_layers'],
        num_attention_heads=encoder.arch['num_heads'],
        intermediate_size=encoder.arch['feedforward_channels'],
        hidden_act='gelu',
        layer_norm_eps=encoder.norm_eps,
        qkv_bias=True,
        image_size=height if height == width else [height, width],
        patch_size=encoder.patch_size,
        num_channels=len(encoder.mean),
    )
    _write_json(
        out / HUB_PREPROCESSOR,
        image_processor_type='ViTImageProcessor',
        do_resize=True,
        size=dict(height=height, width=width),
        resample=BICUBIC,
        do_rescale=True,
        rescale_factor=1 / PIXEL_MAX,
        do_normalize=True,
        image_mean=encoder.in_unit_range('mean'),
        image_std=encoder.in_unit_range('std'),
    )


def _transformers_usage(encoder: Encoder, out: Path) -> str:
    return (
        f'transformers.ViTModel.from_pretrained({str(out)!r}, add_pooling_layer=False)\n'
        f'transformers.AutoImageProcessor.from_pretrained({str(out)!r})'
    )


def _write_mmseg(encoder: Encoder, out: Path) -> None:
    weights = encoder.named_as(layouts.BARE_BACKBONE)
    # Its backbone would otherwise scale every residual branch by its default of 0.1.
    for block in range(encoder.arch['num_layers']):
        for scale in ('gamma_1', 'gamma_2'):
            weights[f'layers.{block}.{scale}'] = torch.ones(encoder.arch['embed_dims'])
    write_file(dict(state_dict=weights, meta={EXPORT_KEY: encoder.settings}), out)


def _mmseg_usage(encoder: Encoder, out: Path) -> str:
    backbone = _as_code(
        type='MAE',
        img_size=encoder.img_size,
        patch_size=encoder.patch_size,
        in_channels=len(encoder.mean),
        **{key: encoder.arch[key] for key in ('embed_dims', 'num_layers', 'num_heads')},
        mlp_ratio=encoder.mlp_ratio,
        norm_cfg=dict(type='LN', eps=encoder.norm_eps),
        init_cfg=dict(type='Pretrained', checkpoint=str(out)),
    )
    return f'backbone = dict({backbone})\n{_preprocessor(encoder)}'


def _write_vitdet(encoder: Encoder, out: Path) -> None:
    height, width = encoder.img_size
    if height != width:
        raise UsageError(
            f'ViTDet takes every position table for a square, and this one is for {height}x{width} '
            f'pixels. Add --img-size {max(height, width)}.'
        )
    write_file(dict(model=encoder.named_as(layouts.TIMM), meta={EXPORT_KEY: encoder.settings}), out)


def _vitdet_usage(encoder: Encoder, out: Path) -> str:
    shape = _timm_arguments(encoder)
    shape['pretrain_img_size'] = shape.pop('img_size')[0]
    backbone = _as_code(**shape, init_cfg=dict(type='Pretrained', checkpoint=str(out)))
    return f'backbone = dict({backbone})\n{_preprocessor(encoder)}'


def _preprocessor(encoder: Encoder) -> str:
    arguments = _as_code(mean=encoder.mean, std=encoder.std, bgr_to_rgb=True)
    return f'data_preprocessor = dict({arguments})'


def _as_code(**arguments: object) -> str:
    return ', '.join(f'{name}={value!r}' for name, value in arguments.items())


def _write_safetensors(weights: Weights, encoder: Encoder, path: Path) -> None:
    from safetensors.torch import save  # an install with --no-deps may lack it

    # Its `save_file` would let no other user read the file.
    path.write_bytes(save(weights, {'format': 'pt', EXPORT_KEY: json.dumps(encoder.settings)}))


def _write_json(path: Path, **entries: object) -> None:
    path.write_text(json.dumps(entries, indent=2) + '\n')


FORMATS = {
    'timm': Format(_write_timm, _timm_usage, SAFETENSORS, is_folder=True),
    'transformers': Format(_write_transformers, _transformers_usage, None, is_folder=True),
    'mmseg': Format(_write_mmseg, _mmseg_usage, '.pth', is_folder=False),
    'vitdet': Format(_write_vitdet, _vitdet_usage, '.pth', is_folder=False),
}
