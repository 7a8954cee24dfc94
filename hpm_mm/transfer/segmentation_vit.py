"""UperNet's backbone: the encoder with a relative-position bias and a layer scale in each block.

B batch, H heads, N patches, D width.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from hpm_mm.models.blocks import feed_forward
from hpm_mm.models.patches import Grid
from hpm_mm.transfer.backbone import HPMTransferViT, run_block

OUTPUT_SIXTHS = (2, 3, 4, 6)  # blocks 3, 5, 7 and 11 of 12
NUM_CLASS_TOKEN_BIASES = 3  # as the query, as the key, and as both


@MODELS.register_module()
class HPMSegmentationViT(HPMTransferViT):
    """Gives four maps (B, D, rows, columns), with no final norm.

    Args:
        img_size: What the tables are sized for. They are resized for any other input.
        out_indices: By default, the blocks at 1/3, 1/2 and 2/3 of the depth, and the last.
        with_cp: Activation checkpointing.
    """

    def __init__(
        self,
        img_size: int | Sequence[int] = 512,
        out_indices: Sequence[int] | None = None,
        with_cp: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(img_size=img_size, final_norm=False, layer_scale_init_value=1.0, **kwargs)
        spread = [-(-self.num_layers * sixths // 6) - 1 for sixths in OUTPUT_SIXTHS]
        self.out_indices, self.with_cp = out_indices or spread, with_cp
        for layer in self.layers:
            layer.attn = BiasedAttention(layer.attn, self.patch_resolution)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        tokens, grid = self.patch_embed(images)
        tokens = torch.cat([self.cls_token.expand(len(images), -1, -1), tokens], dim=1)
        states = [tokens + self.positions(grid)]
        for layer in self.layers:
            states.append(run_block(_block, layer, states[-1], grid, with_cp=self.with_cp))
        outputs = (states[1:][index] for index in self.out_indices)
        return tuple(tokens[:, 1:].mT.unflatten(2, grid).contiguous() for tokens in outputs)


def _block(layer: Any, tokens: Tensor, grid: Grid) -> Tensor:
    tokens = tokens + layer.attn(layer.ln1(tokens), grid)
    return tokens + feed_forward(layer, tokens)


class BiasedAttention(nn.Module):
    """The layers of a plain attention, and for each head a bias for each offset on the grid."""

    def __init__(self, plain: Any, grid: Grid) -> None:
        super().__init__()
        self.qkv, self.proj = plain.qkv, plain.proj
        self.gamma1, self.out_drop = plain.gamma1, plain.out_drop
        self.num_heads, self.offsets = plain.num_heads, _offset_grid(grid)
        num_biases = self.offsets[0] * self.offsets[1] + NUM_CLASS_TOKEN_BIASES
        self.rel_pos_table = nn.Parameter(torch.zeros(num_biases, self.num_heads))

    def forward(self, tokens: Tensor, grid: Grid) -> Tensor:
        heads = self.qkv(tokens).unflatten(-1, (3, self.num_heads, -1))
        query, key, value = heads.permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(query, key, value, self.bias(grid).to(query.dtype))
        return self.out_drop(self.gamma1(self.proj(mixed.transpose(1, 2).flatten(2))))

    def bias(self, grid: Grid) -> Tensor:
        """(1, H, 1 + N, 1 + N)."""
        table = self.rel_pos_table.T
        if (offsets := _offset_grid(grid)) != self.offsets:
            patches = table[None, :, :-NUM_CLASS_TOKEN_BIASES].unflatten(2, self.offsets)
            patches = F.interpolate(patches, offsets, mode='bicubic', align_corners=True)
            table = torch.cat([patches[0].flatten(1), table[:, -NUM_CLASS_TOKEN_BIASES:]], dim=1)
        index = _bias_index(grid, table.device)
        return table.gather(1, index.view(1, -1).expand(len(table), -1)).view(1, -1, *index.shape)


def _offset_grid(grid: Grid) -> Grid:
    return 2 * grid[0] - 1, 2 * grid[1] - 1


@lru_cache(maxsize=2)
@torch.inference_mode(False)  # a later training step may get the same tensor
def _bias_index(grid: Grid, device: torch.device) -> Tensor:
    """(1 + N, 1 + N): the table's row for each query and key, in the order of BEiT's tables."""
    down, across = _offset_grid(grid)
    places = (torch.arange(grid[0])[:, None] * across + torch.arange(grid[1])).flatten()
    index = F.pad(places[:, None] - places + places[-1], (1, 0, 1, 0))
    index[0], index[:, 0], index[0, 0] = (down * across + n for n in range(NUM_CLASS_TOKEN_BIASES))
    return index.to(device)
