"""What another project's files state about a model, and its tensors do not show."""

import json
import operator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpm_mm.checkpoints.config_literals import saved_config
from hpm_mm.checkpoints.files import Inert
from hpm_mm.checkpoints.native import EXPORT_KEY, Checkpoint
from hpm_mm.errors import UsageError

# A Hugging Face model is a folder with these files.
HUB_WEIGHTS = ('model.safetensors', 'open_clip_model.safetensors', 'pytorch_model.bin')
HUB_CONFIG, HUB_PREPROCESSOR = 'config.json', 'preprocessor_config.json'

PIXEL_MAX = 255
TIMM_HEADS = dict(tiny=3, small=6, base=12, large=16, huge=16)
MMPRETRAIN_HEADS = {
    **dict.fromkeys(['deit-t', 'deit-tiny'], 3),
    **dict.fromkeys(['deit-s', 'deit-small'], 6),
    **dict.fromkeys(['s', 'small'], 8),
    **dict.fromkeys(['b', 'base', 'deit-b', 'deit-base', 'mocov3-s', 'mocov3-small'], 12),
    **dict.fromkeys(['l', 'large', 'h', 'huge'], 16),
}


@dataclass
class Stated:
    """None where the file does not say."""

    num_layers: int | None = None
    num_heads: int | None = None
    img_size: Any = None
    decoder_layers: int | None = None
    decoder_heads: int | None = None
    norm_pix: bool | None = None
    mean: Any = None
    std: Any = None
    is_mae: bool | None = None

    def __post_init__(self) -> None:
        if (size := self.img_size) is not None:
            height, width = size if isinstance(size, list | tuple) else (size, size)
            self.img_size = operator.index(height), operator.index(width)


def read_stated(contents: Checkpoint, path: Path) -> Stated:
    try:
        if isinstance(meta := contents.get('meta'), dict) and EXPORT_KEY in meta:
            return _of_our_export(meta[EXPORT_KEY])
        if config := saved_config(contents):
            return _of_mmpretrain(config)
        if isinstance(args := contents.get('args'), Inert) and isinstance(args.state, dict):
            return Stated(norm_pix=args.state.get('norm_pix_loss'))
        if path.name in HUB_WEIGHTS and (config := _json(path.with_name(HUB_CONFIG))):
            if 'model_type' not in config:
                return _of_timm(config)
            return _of_transformers(config, _json(path.with_name(HUB_PREPROCESSOR)))
    except UsageError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(f'The config that comes with {path} is damaged: {error!r}.') from error
    return Stated()


def _json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _of_our_export(settings: dict[str, Any]) -> Stated:
    arch, img_size = settings['backbone']['arch'], settings['backbone']['img_size']
    heads = None if 'heads' in settings['assumed'] else arch['num_heads']
    normalization = {} if 'normalization' in settings['assumed'] else settings['data_preprocessor']
    return Stated(arch['num_layers'], heads, img_size, **normalization, is_mae=settings['is_mae'])


def _of_mmpretrain(config: dict[str, Any]) -> Stated:
    model = config.get('model') or {}
    backbone, neck, head = (model.get(part) or {} for part in ('backbone', 'neck', 'head'))
    preprocessor = model.get('data_preprocessor') or config.get('data_preprocessor') or {}
    if isinstance(arch := backbone.get('arch', 'base'), str):
        arch = dict(num_heads=MMPRETRAIN_HEADS.get(arch.lower()))
    is_mae = isinstance(neck, dict) and str(neck.get('type')).endswith('MAEPretrainDecoder')
    return Stated(
        num_layers=arch.get('num_layers'),
        num_heads=arch.get('num_heads'),
        img_size=backbone.get('img_size'),
        decoder_layers=neck.get('decoder_depth', 8) if is_mae else None,
        decoder_heads=neck.get('decoder_num_heads', 16) if is_mae else None,
        norm_pix=head.get('norm_pix', False),
        mean=preprocessor.get('mean'),
        std=preprocessor.get('std'),
    )


def _of_timm(config: dict[str, Any]) -> Stated:
    data, args = config.get('pretrained_cfg', config), config.get('model_args') or {}
    _require_gelu(args.get('act_layer') or 'gelu')
    size = [*config.get('architecture', '').split('_'), ''][1]
    return Stated(
        num_layers=args.get('depth'),
        num_heads=args.get('num_heads', TIMM_HEADS.get(size)),
        img_size=args.get('img_size') or data.get('input_size', [])[1:] or None,
        mean=_in_pixels(data.get('mean')),
        std=_in_pixels(data.get('std')),
        is_mae=data.get('tag') == 'mae',
    )


def _of_transformers(config: dict[str, Any], preprocessor: dict[str, Any]) -> Stated:
    if (kind := config['model_type']) not in ('vit', 'vit_mae'):
        raise UsageError(f'The checkpoint is a {kind} model. Only vit and vit_mae models load.')
    _require_gelu(config.get('hidden_act', 'gelu'))
    if not preprocessor.get('do_normalize', True):
        preprocessor = dict(image_mean=[0] * 3, image_std=[1] * 3)
    return Stated(
        num_layers=config.get('num_hidden_layers'),
        num_heads=config.get('num_attention_heads'),
        img_size=config.get('image_size'),
        decoder_layers=config.get('decoder_num_hidden_layers'),
        decoder_heads=config.get('decoder_num_attention_heads'),
        norm_pix=config.get('norm_pix_loss'),
        mean=_in_pixels(preprocessor.get('image_mean')),
        std=_in_pixels(preprocessor.get('image_std')),
        is_mae=kind == 'vit_mae',
    )


def _require_gelu(activation: str) -> None:
    if activation != 'gelu':
        raise UsageError(f"The checkpoint's activation is {activation}, and ours is exact GELU.")


def _in_pixels(values: list[float] | None) -> list[float] | None:
    return values and [round(PIXEL_MAX * value, 6) for value in values]
