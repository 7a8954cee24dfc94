"""How many multiply-adds an image needs, and how many a device can do.

A backward pass counts as two forward passes. What is computed twice to save memory counts once.
"""

import torch

from hpm_mm.apis.benchmarking.setting import Setting
from hpm_mm.apis.benchmarking.turns import EndTurn
from hpm_mm.datasets.images import COLOR_CHANNELS

# Large enough for a device's best rate.
PRODUCT_SIDE = dict(cpu=2048, cuda=8192)
PRODUCTS_PER_TURN = dict(cpu=8, cuda=50)


def pretraining(setting: Setting, num_masked: int, predictor_layers: int, is_plain: bool) -> int:
    """With no predictor, MAE's. `is_plain` adds the work whose results nobody uses."""
    patches, pixels = setting.num_patches, COLOR_CHANNELS * setting.patch_size**2
    wide, narrow = setting.arch['embed_dims'], setting.decoders['embed_dims']

    def encoder(seen: int) -> int:
        blocks = setting.arch['num_layers'] * block(wide, 1 + seen, 1 + seen)
        return blocks + (1 + seen) * wide * narrow

    def decoder(layers: int, out_dims: int, wanted: int) -> int:
        out_dims, wanted = (pixels, 1 + patches) if is_plain else (out_dims, wanted)
        whole, last = (block(narrow, 1 + patches, queries) for queries in (1 + patches, wanted))
        return (layers - 1) * whole + last + wanted * narrow * out_dims if layers else 0

    def embedding(seen: int) -> int:
        return (patches if is_plain else seen) * pixels * wide

    reconstructor = decoder(setting.decoders['num_layers'], pixels, num_masked)
    visible = patches - num_masked
    student = encoder(visible) + reconstructor + decoder(predictor_layers, 1, num_masked)
    teacher = embedding(patches) + encoder(patches) + decoder(predictor_layers, 1, 1 + patches)
    teacher += reconstructor if is_plain else 0
    # Pixels get no gradient.
    return 3 * student + 2 * embedding(visible) + (teacher if predictor_layers else 0)


def block(width: int, tokens: int, queries: int, keys: int | None = None) -> int:
    """The forward pass. Each of the `queries` attends to `keys` tokens, or to all."""
    return 3 * tokens * width**2 + queries * width * (9 * width + 2 * (keys or tokens))


def multiply_matrices(setting: Setting, end_turn: EndTurn) -> None:
    """An item is a multiply-add."""
    side, count = (table[setting.device.type] for table in (PRODUCT_SIDE, PRODUCTS_PER_TURN))
    dtype = getattr(torch, setting.precision)
    left, right, result = torch.randn(3, side, side, device=setting.device).to(dtype)
    while True:
        for _ in range(count):
            torch.mm(left, right, out=result)
        end_turn(count * side**3)
