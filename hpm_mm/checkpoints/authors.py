"""Training checkpoints of the HPM authors' code, turned into our format."""

import math

from torch import Tensor

from hpm_mm.checkpoints.key_map import KeyMap, NamePair
from hpm_mm.checkpoints.native import Checkpoint, Settings, header
from hpm_mm.errors import UsageError

# The files record none of these; their code fixes them.
IMAGENET_NORMALIZATION = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])
ENCODER_HEAD_WIDTH = 64
DECODER_HEAD_WIDTH = 32
VIT_HUGE_WIDTH, VIT_HUGE_HEADS = 1280, 16


def _blocks(theirs: str, ours: str) -> list[NamePair]:
    parts = [
        ('norm1', 'ln1'),
        ('attn', 'attn'),
        ('norm2', 'ln2'),
        ('mlp.fc1', 'ffn.layers.0.0'),
        ('mlp.fc2', 'ffn.layers.1'),
    ]
    return [(f'{theirs}.#.{old}', f'{ours}.layers.#.{new}') for old, new in parts]


KEY_MAP = KeyMap(
    [
        ('cls_token', 'backbone.cls_token'),
        ('pos_embed', 'backbone.pos_embed'),
        ('patch_embed.proj', 'backbone.patch_embed.projection'),
        *_blocks('blocks', 'backbone'),
        ('norm', 'backbone.ln1'),
        ('decoder_embed', 'neck.embed'),
        ('mask_token', 'neck.mask_token'),
        ('decoder_pos_embed', 'neck.pos_embed'),
        *_blocks('decoder_blocks', 'neck.reconstructor'),
        ('decoder_norm', 'neck.reconstructor.norm'),
        ('decoder_pred', 'neck.reconstructor.output'),
        *_blocks('decoder_blocks_losspred', 'neck.predictor'),
        ('decoder_norm_losspred', 'neck.predictor.norm'),
        ('decoder_pred_losspred', 'neck.predictor.output'),
    ]
)


def is_authors(checkpoint: Checkpoint) -> bool:
    weights = checkpoint.get('state_dict')
    return isinstance(weights, dict) and not {'cls_token', 'module.cls_token'}.isdisjoint(weights)


def convert(checkpoint: Checkpoint) -> Checkpoint:
    weights = _convert_weights(checkpoint['state_dict'])
    try:
        settings = _infer_settings(weights)
    except KeyError as error:
        missing = KEY_MAP.to_theirs(error.args[0])
        raise UsageError(f"The checkpoint is in the authors' layout but lacks {missing}.") from None
    if settings['masking']['learned']:
        for key, value in _convert_weights(checkpoint.get('ema_state_dict') or {}).items():
            if not key.startswith('neck.reconstructor.'):
                weights[f'teacher.{key}'] = value
    return dict(state_dict=weights, meta=header(settings))


def _convert_weights(theirs: dict[str, Tensor]) -> dict[str, Tensor]:
    weights = {}
    for key, value in theirs.items():
        # An unknown name stays as it is, for the strict load to report.
        key = KEY_MAP.to_ours(key.removeprefix('module.')) or key
        value = value.float()
        if key.startswith('neck.predictor.output.'):
            # They average this layer's outputs, which is what its mean row computes.
            value = value.mean(dim=0, keepdim=True)
        weights[key] = value
    return weights


def _infer_settings(weights: dict[str, Tensor]) -> Settings:
    def count_blocks(part: str) -> int:
        prefix = f'{part}.layers.'
        numbers = [key.removeprefix(prefix) for key in weights if key.startswith(prefix)]
        return 1 + max((int(number.split('.')[0]) for number in numbers), default=0)

    width, channels, patch_size, _ = weights['backbone.patch_embed.projection.weight'].shape
    decoder_width = len(weights['neck.embed.weight'])
    # Their images are always square, and only the table's length tells their size.
    side = math.isqrt(weights['backbone.pos_embed'].shape[1] - 1)
    has_predictor = any(key.startswith('neck.predictor.') for key in weights)
    arch = dict(
        embed_dims=width,
        num_layers=count_blocks('backbone'),
        num_heads=VIT_HUGE_HEADS if width == VIT_HUGE_WIDTH else width // ENCODER_HEAD_WIDTH,
    )
    return dict(
        backbone=dict(
            arch=arch, img_size=side * patch_size, patch_size=patch_size, in_channels=channels
        ),
        neck=dict(
            embed_dims=decoder_width,
            num_layers=count_blocks('neck.reconstructor'),
            num_heads=decoder_width // DECODER_HEAD_WIDTH,
        ),
        head=dict(pred_loss='relative' if has_predictor else None),
        masking=dict(learned=has_predictor),
        data_preprocessor=dict(IMAGENET_NORMALIZATION),
    )
