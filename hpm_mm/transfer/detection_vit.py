"""ViTDet's backbone: the encoder with attention in windows, and relative positions.

B batch, H heads, D width, d head width. A map is (B, rows, columns, D).
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from hpm_mm.errors import require_count
from hpm_mm.models.attention import attend
from hpm_mm.models.backbone import as_sides
from hpm_mm.models.blocks import feed_forward
from hpm_mm.models.patches import Grid, patch_grid
from hpm_mm.transfer.backbone import HPMTransferViT, run_block

NUM_GLOBAL_BLOCKS = 4


@MODELS.register_module()
class HPMDetectionViT(HPMTransferViT):
    """Gives the last block's map (B, D, rows, columns), with no class token and no final norm.

    Args:
        img_size: What the global blocks' relative tables are sized for. Any input size works.
        pretrain_size: The position table stays at this size, and is resized in each pass.
        window_size: In patches. The last block of each quarter attends globally; with None, all do.
        with_cp: Activation checkpointing.
    """

    def __init__(
        self,
        img_size: int | Sequence[int] = 1024,
        pretrain_size: int | Sequence[int] = 224,
        window_size: int | None = 14,
        with_cp: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(img_size=pretrain_size, final_norm=False, out_type='raw', **kwargs)
        if window_size is not None:
            require_count('window_size', window_size)
        self.cls_token = None  # its row stays in the table, as ViTDet's checkpoints have it
        self.img_size, self.with_cp = as_sides(img_size), with_cp
        self.settings.update(img_size=self.img_size)
        grid = patch_grid(self.img_size, self.patch_size)
        period = -(-self.num_layers // NUM_GLOBAL_BLOCKS)
        for depth, layer in enumerate(self.layers, start=1):
            is_global = depth % period == 0 or depth == self.num_layers
            layer.attn = WindowedAttention(layer.attn, None if is_global else window_size, grid)

    def forward(self, images: Tensor) -> tuple[Tensor]:
        tokens, grid = self.patch_embed(images)
        tokens = (tokens + self.positions(grid)[:, 1:]).unflatten(1, grid)
        for layer in self.layers:
            tokens = run_block(_block, layer, tokens, with_cp=self.with_cp)
        return (tokens.permute(0, 3, 1, 2),)


def _block(layer: Any, tokens: Tensor) -> Tensor:
    tokens = tokens + layer.attn(layer.ln1(tokens))
    return tokens + feed_forward(layer, tokens)


class WindowedAttention(nn.Module):
    """The layers of a plain attention, applied to a map: within each window, or to all of it."""

    def __init__(self, plain: Any, window_size: int | None, grid: Grid) -> None:
        super().__init__()
        self.qkv, self.proj, self.out_drop = plain.qkv, plain.proj, plain.out_drop
        self.num_heads, self.window_size = plain.num_heads, window_size
        rows, columns = (window_size, window_size) if window_size else grid
        self.rel_pos_h = nn.Parameter(torch.zeros(2 * rows - 1, plain.head_dims))
        self.rel_pos_w = nn.Parameter(torch.zeros(2 * columns - 1, plain.head_dims))

    def forward(self, tokens: Tensor) -> Tensor:
        size = self.window_size
        mixed = self.attend_in_windows(tokens, size) if size else self.attend(tokens)
        return self.out_drop(self.proj(mixed))

    def attend_in_windows(self, tokens: Tensor, size: int) -> Tensor:
        _, rows, columns, width = tokens.shape
        padded = F.pad(tokens, (0, 0, 0, -columns % size, 0, -rows % size))
        windows = padded.unflatten(2, (-1, size)).unflatten(1, (-1, size)).transpose(2, 3)
        mixed = self.attend(windows.reshape(-1, size, size, width)).reshape(windows.shape)
        return mixed.transpose(2, 3).reshape(padded.shape)[:, :rows, :columns]

    def attend(self, tokens: Tensor) -> Tensor:
        """Fused attention, with the relative bias inside the product of queries and keys.

        A query gains its bias for each row and column as channels, and a key picks its own with a
        one-hot code. Passed as a mask, the bias would be a whole attention matrix in memory.
        """
        _, rows, columns, _ = tokens.shape
        heads = self.qkv(tokens).unflatten(-1, (3, self.num_heads, -1))
        query, key, value = heads.permute(3, 0, 4, 1, 2, 5)  # each (B, H, rows, columns, d)
        head_width = query.shape[-1]

        row_bias = torch.einsum('bhrcd,rkd->bhrck', query, _by_offset(self.rel_pos_h, rows))
        column_bias = torch.einsum('bhrcd,ckd->bhrck', query, _by_offset(self.rel_pos_w, columns))
        codes = torch.eye(rows + columns, device=key.device).to(key.dtype)
        place = codes[:rows, None] + codes[None, rows:]
        query = torch.cat([query * head_width**-0.5, row_bias, column_bias], dim=-1)
        key = torch.cat([key, place.expand(*key.shape[:-1], -1)], dim=-1)
        mixed = attend(query.flatten(2, 3), key.flatten(2, 3), value.flatten(2, 3), scale=1.0)
        return mixed.unflatten(1, (rows, columns))


def _by_offset(table: Tensor, side: int) -> Tensor:
    """(side, side, d): for each query and key along one axis, the table's row for their offset."""
    if len(table) != 2 * side - 1:
        table = F.interpolate(table.T[None], 2 * side - 1, mode='linear')[0].T
    places = torch.arange(side, device=table.device)
    return F.embedding(places[:, None] - places + side - 1, table)
