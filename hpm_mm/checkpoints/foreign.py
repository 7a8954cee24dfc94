"""Other projects' checkpoints, turned into our format."""

import math
import re
from pathlib import Path

from torch import Tensor

from hpm_mm.checkpoints import layouts, native
from hpm_mm.checkpoints.key_map import KeyMap
from hpm_mm.checkpoints.layouts import Weights
from hpm_mm.checkpoints.native import Checkpoint, Settings
from hpm_mm.checkpoints.stated import Stated
from hpm_mm.errors import UsageError, some_of

# Where a file does not say. MAE's code and the HPM authors' fix all of these.
IMAGENET_NORMALIZATION = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375])
ENCODER_HEAD_WIDTH = 64
DECODER_HEAD_WIDTH = 32
VIT_HUGE_WIDTH, VIT_HUGE_HEADS = 1280, 16

# The first of these that starts a tensor's name gives the layout.
MARKS = {
    'neck.reconstructor.': layouts.OURS,
    'backbone.layers.': layouts.MMPRETRAIN,
    'blocks.': layouts.TIMM,
    'encoder.layer.': layouts.TRANSFORMERS,
    'layers.': layouts.BARE_BACKBONE,
}
WRAPPERS = re.compile(r'^(module\.|_orig_mod\.|vit\.)+')  # DDP, torch.compile, transformers' heads
CLASSIFIER_HEAD = re.compile(r'(?:head|head\.fc|classifier)\.(weight|bias)')
TASK_PARTS = ('head.', 'pre_logits.', 'classifier.', 'pooler.', 'embeddings.mask_token')


def tensors_of(contents: Checkpoint) -> Weights:
    """The weights in a file, under whichever key its project keeps them."""
    holders = [contents.get('state_dict'), contents.get('model'), contents]
    holder = next(each for each in holders if isinstance(each, dict))
    return {str(key): value for key, value in holder.items() if isinstance(value, Tensor)}


def layout_of(weights: Weights) -> KeyMap | None:
    names = [WRAPPERS.sub('', key) for key in weights]
    marks = (mark for mark in MARKS if any(name.startswith(mark) for name in names))
    return MARKS.get(next(marks, ''))


def convert(
    contents: Checkpoint, stated: Stated, source: object, with_head: bool = False
) -> Checkpoint:
    """`with_head` leaves a classifier a classifier. Otherwise it gives its encoder."""
    theirs = tensors_of(contents)
    if (layout := layout_of(theirs)) is None:
        starts = dict.fromkeys(str(key).partition('.')[0] for key in theirs or contents)
        raise UsageError(
            f'{source} is neither an hpm_mm checkpoint nor a ViT with the names of MAE, timm, '
            f'mmpretrain or transformers. Its names start with: {some_of(list(starts), 5)}.'
        )
    weights = _rename(theirs, layout, source)
    notes: list[str] = []
    is_authors = 'ema_state_dict' in contents or _has(weights, 'neck.predictor.')
    is_like_mae = _has(weights, 'neck.') or ('model' in contents and _has_sincos_table(weights))
    is_from_mae_code = layout is layouts.TIMM and (is_authors or is_like_mae)
    head = _classifier_head(theirs) if with_head else {}
    if _has(weights, 'backbone.ln2.') and not head:
        weights = _without_pooling_norm(weights, notes)
    try:
        settings = _encoder_settings(weights, stated, source)
        if _has(weights, 'neck.') and _has_pixel_decoder(weights, notes):
            norm_pix = layout is layouts.MMPRETRAIN if stated.norm_pix is None else stated.norm_pix
            settings |= _decoder_settings(weights, stated, norm_pix)
        else:
            weights = native.encoder_alone(weights)
    except KeyError as error:
        raise UsageError(f'{source} lacks the tensor {layout.to_theirs(error.args[0])}.') from None
    if _has(weights, 'neck.predictor.'):
        weights |= _teacher(contents, theirs, layout, source)

    unstated = dict(heads=stated.num_heads, normalization=stated.mean, size=stated.img_size)
    assumed = [name for name, value in unstated.items() if not (value or is_from_mae_code)]
    if 'neck' in settings and stated.norm_pix is None and layout is not layouts.MMPRETRAIN:
        assumed.append('target')
    is_named_mae = 'mae' in re.split(r'[\W_]', Path(str(source)).name.lower())
    is_mae = layout is layouts.TIMM and not is_authors and (is_like_mae or is_named_mae)
    header = native.header(
        settings,
        assumed=assumed,
        notes=notes,
        is_mae=is_mae if stated.is_mae is None else stated.is_mae,
        **(dict(downstream='ImageClassifier') if head else {}),
    )
    return dict(state_dict=weights | head, meta=header)


def _has(weights: Weights, prefix: str) -> bool:
    return any(key.startswith(prefix) for key in weights)


def _has_sincos_table(weights: Weights) -> bool:
    """At the first patch, whose row and column are 0, every sine is 0 and every cosine 1."""
    table = weights.get('backbone.pos_embed')
    return table is not None and table.ndim == 3 and table[0, :2].unique().tolist() == [0, 1]


def _rename(theirs: Weights, layout: KeyMap, source: object) -> Weights:
    theirs = layouts.fuse_qkv({WRAPPERS.sub('', key): value for key, value in theirs.items()})
    weights, unknown = {}, []
    for key, value in theirs.items():
        if ours := layout.to_ours(key):
            weights[ours] = value.float()
        elif not _can_do_without(key, value, layout):
            unknown.append(key)
    if unknown:
        raise UsageError(
            f'{source} is not a plain ViT, or is incomplete: {len(unknown)} tensors have no place '
            f'in the model: {some_of(unknown, 3)}'
        )
    if layout is layouts.MMPRETRAIN and not _has(weights, 'neck.reconstructor.layers.'):
        return native.encoder_alone(weights)
    for key in weights.keys() & {'neck.predictor.output.weight', 'neck.predictor.output.bias'}:
        # The authors average this layer's outputs, which is what its mean row computes.
        weights[key] = weights[key].mean(dim=0, keepdim=True)
    return weights


def _can_do_without(key: str, value: Tensor, layout: KeyMap) -> bool:
    if layout in (layouts.MMPRETRAIN, layouts.OURS):
        return not key.startswith('backbone.')
    is_neutral_scale = key.endswith(('.gamma_1', '.gamma_2')) and bool((value == 1).all())
    return is_neutral_scale or key.startswith(TASK_PARTS)


def _classifier_head(theirs: Weights) -> Weights:
    names = {key: CLASSIFIER_HEAD.fullmatch(WRAPPERS.sub('', key)) for key in theirs}
    return {f'head.fc.{name[1]}': theirs[key] for key, name in names.items() if name}


def _teacher(contents: Checkpoint, theirs: Weights, layout: KeyMap, source: object) -> Weights:
    saved = contents.get('ema_state_dict') or native.part_of(theirs, 'teacher')
    return {
        f'teacher.{key}': value
        for key, value in _rename(saved, layout, source).items()
        if not key.startswith('neck.reconstructor.')
    }


def _without_pooling_norm(weights: Weights, notes: list[str]) -> Weights:
    if _has(weights, 'backbone.ln1.'):
        return {key: value for key, value in weights.items() if not key.startswith('backbone.ln2.')}
    notes.append('has no final norm, so its norm after pooling takes that place')
    return {key.replace('backbone.ln2.', 'backbone.ln1.'): value for key, value in weights.items()}


def _has_pixel_decoder(weights: Weights, notes: list[str]) -> bool:
    pixels = weights['backbone.patch_embed.projection.weight'][0].numel()
    if not (is_for_pixels := len(weights['neck.reconstructor.output.weight']) == pixels):
        notes.append('has a decoder for another target than pixels, so only its encoder is used')
    return is_for_pixels


def _count_blocks(weights: Weights, part: str) -> int:
    numbers = [int(key.partition('.')[0]) for key in native.part_of(weights, f'{part}.layers')]
    return 1 + max(numbers, default=0)


def _usual_heads(width: int, head_width: int) -> int | None:
    return None if width % head_width else width // head_width


def _encoder_settings(weights: Weights, stated: Stated, source: object) -> Settings:
    projection, table = (
        weights[f'backbone.{name}'] for name in ('patch_embed.projection.weight', 'pos_embed')
    )
    if (projection.ndim, table.ndim) != (4, 3):
        raise UsageError(f'{source} is not a plain ViT for images: its embeddings have other axes.')
    width, channels, patch_size, _ = projection.shape
    size = stated.img_size
    if size is None and (side := math.isqrt(table.shape[1] - 1)) ** 2 == table.shape[1] - 1:
        size = (side * patch_size, side * patch_size)
    usual = VIT_HUGE_HEADS if width == VIT_HUGE_WIDTH else _usual_heads(width, ENCODER_HEAD_WIDTH)
    num_layers = stated.num_layers or _count_blocks(weights, 'backbone')
    arch = dict(embed_dims=width, num_layers=num_layers, num_heads=stated.num_heads or usual)
    for key in weights:
        if key.startswith('backbone.') and key.endswith('.ffn.layers.0.0.weight'):
            arch['feedforward_channels'] = len(weights[key])
    is_stated = stated.mean and stated.std
    normalization = dict(mean=stated.mean, std=stated.std) if is_stated else IMAGENET_NORMALIZATION
    return dict(
        backbone=dict(arch=arch, img_size=size, patch_size=patch_size, in_channels=channels),
        data_preprocessor={name: list(values) for name, values in normalization.items()},
    )


def _decoder_settings(weights: Weights, stated: Stated, norm_pix: bool) -> Settings:
    width, has_predictor = len(weights['neck.embed.weight']), _has(weights, 'neck.predictor.')
    depth, predictor_depth = (
        _count_blocks(weights, f'neck.{part}') for part in ('reconstructor', 'predictor')
    )
    return dict(
        neck=dict(
            embed_dims=width,
            num_layers=stated.decoder_layers or depth,
            num_heads=stated.decoder_heads or _usual_heads(width, DECODER_HEAD_WIDTH),
            **(
                dict(predictor_layers=predictor_depth)
                if has_predictor and predictor_depth != depth
                else {}
            ),
        ),
        head=dict(pred_loss='relative' if has_predictor else None, norm_pix=norm_pix),
        masking=dict(learned=has_predictor),
    )
