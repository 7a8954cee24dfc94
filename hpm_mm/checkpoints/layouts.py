"""How other projects name a ViT's tensors. Each table serves for loading and for export."""

import re

import torch
from torch import Tensor

from hpm_mm.checkpoints.key_map import KeyMap, NamePair

Weights = dict[str, Tensor]

_TIMM_BLOCK = [
    ('norm1', 'ln1'),
    ('attn.qkv', 'attn.qkv'),
    ('attn.proj', 'attn.proj'),
    ('norm2', 'ln2'),
    ('mlp.fc1', 'ffn.layers.0.0'),
    ('mlp.fc2', 'ffn.layers.1'),
]
_OUR_BLOCK = [(ours, ours) for _, ours in _TIMM_BLOCK]
_TRANSFORMERS_BLOCK = [
    ('layernorm_before', 'ln1'),
    ('attention.attention.qkv', 'attn.qkv'),  # once `fuse_qkv` has made it
    ('attention.output.dense', 'attn.proj'),
    ('layernorm_after', 'ln2'),
    ('intermediate.dense', 'ffn.layers.0.0'),
    ('output.dense', 'ffn.layers.1'),
]
_QKV = ('query', 'key', 'value')


def _blocks(theirs: str, ours: str, parts: list[NamePair]) -> list[NamePair]:
    return [(f'{theirs}.#.{old}', f'{ours}.layers.#.{new}') for old, new in parts]


def _mae_decoder(prefix: str, blocks: str, parts: list[NamePair]) -> list[NamePair]:
    return [
        (f'{prefix}decoder_embed', 'neck.embed'),
        (f'{prefix}mask_token', 'neck.mask_token'),
        (f'{prefix}decoder_pos_embed', 'neck.pos_embed'),
        *_blocks(prefix + blocks, 'neck.reconstructor', parts),
        (f'{prefix}decoder_norm', 'neck.reconstructor.norm'),
        (f'{prefix}decoder_pred', 'neck.reconstructor.output'),
    ]


# Also ViTDet's, Facebook's MAE's and the HPM authors'.
TIMM = KeyMap(
    [
        ('cls_token', 'backbone.cls_token'),
        ('pos_embed', 'backbone.pos_embed'),
        ('patch_embed.proj', 'backbone.patch_embed.projection'),
        *_blocks('blocks', 'backbone', _TIMM_BLOCK),
        ('norm', 'backbone.ln1'),
        ('fc_norm', 'backbone.ln2'),
        *_mae_decoder('', 'decoder_blocks', _TIMM_BLOCK),
        *_blocks('decoder_blocks_losspred', 'neck.predictor', _TIMM_BLOCK),
        ('decoder_norm_losspred', 'neck.predictor.norm'),
        ('decoder_pred_losspred', 'neck.predictor.output'),
    ]
)
TRANSFORMERS = KeyMap(
    [
        ('embeddings.cls_token', 'backbone.cls_token'),
        ('embeddings.position_embeddings', 'backbone.pos_embed'),
        ('embeddings.patch_embeddings.projection', 'backbone.patch_embed.projection'),
        *_blocks('encoder.layer', 'backbone', _TRANSFORMERS_BLOCK),
        ('layernorm', 'backbone.ln1'),
        *_mae_decoder('decoder.', 'decoder_layers', _TRANSFORMERS_BLOCK),
        # As transformers 5 saves them.
        *_blocks('decoder.decoder_encoder.layer', 'neck.reconstructor', _TRANSFORMERS_BLOCK),
    ]
)
# mmpretrain's ViT on its own, and mmseg's MAE backbone.
BARE_BACKBONE = KeyMap(
    [
        (name, f'backbone.{name}')
        for name in ('cls_token', 'pos_embed', 'patch_embed.projection', 'ln1', 'ln2')
    ]
    + _blocks('layers', 'backbone', _OUR_BLOCK)
)
MMPRETRAIN = KeyMap(
    [
        *((ours, ours) for _, ours in BARE_BACKBONE.pairs),
        ('neck.ln1', 'neck.reconstructor.norm'),
        *_mae_decoder('neck.', 'decoder_blocks', _OUR_BLOCK),
    ]
)
# Ours, saved without their settings.
OURS = KeyMap([(ours, ours) for _, ours in TIMM.pairs])


def fuse_qkv(weights: Weights) -> Weights:
    """Join the query, key and value layers that transformers keeps apart."""
    weights = dict(weights)
    for query in [key for key in weights if re.search(r'\.query\.\w+$', key)]:
        names = [query.replace('.query.', f'.{part}.') for part in _QKV]
        if all(name in weights for name in names):
            weights[query.replace('.query.', '.qkv.')] = torch.cat(list(map(weights.pop, names)))
    return weights


def split_qkv(weights: Weights) -> Weights:
    split = {key: value for key, value in weights.items() if '.qkv.' not in key}
    for key in weights.keys() - split.keys():
        for part, value in zip(_QKV, weights[key].chunk(len(_QKV)), strict=True):
            split[key.replace('.qkv.', f'.{part}.')] = value.clone()
    return split
