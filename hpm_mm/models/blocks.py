"""The transformer block of the encoder and the decoders, its settings and its first weights.

B batch, T tokens, W wanted, D width.
"""

from typing import Any

from mmcv.cnn.bricks.drop import DropPath
from mmcv.cnn.bricks.transformer import FFN
from mmengine.model import BaseModule
from torch import Tensor, nn

from hpm_mm.errors import UsageError, require_count
from hpm_mm.models.attention import attend
from hpm_mm.models.patches import take
from hpm_mm.models.sparing import linear_after

MLP_RATIO = 4
NORM_EPS = 1e-6
TOKEN_STD = 0.02


class Block(nn.Module):
    """The layers of mmpretrain's `TransformerEncoderLayer`, run with less work and memory."""

    def __init__(self, plain: Any) -> None:
        super().__init__()
        self.ln1, self.attn, self.ln2, self.ffn = plain.ln1, plain.attn, plain.ln2, plain.ffn
        for drop in self.modules():
            if isinstance(drop, DropPath):  # NumPy's number would break a compiled graph
                drop.drop_prob = float(drop.drop_prob)

    def forward(self, tokens: Tensor, wanted: Tensor | None = None) -> Tensor:
        """(B, T, D) -> the new tokens `wanted` (B, W), or all T."""
        attn = self.attn
        query, key, value = linear_after(self.ln1, attn.qkv, tokens).chunk(3, dim=-1)
        if wanted is not None:
            tokens, query = take(tokens, wanted), take(query, wanted)
        query, key, value = (
            part.unflatten(-1, (attn.num_heads, -1)).transpose(1, 2) for part in (query, key, value)
        )
        mixed = attn.proj_drop(attn.proj(attend(query, key, value)))
        tokens = tokens + attn.out_drop(attn.gamma1(mixed))
        return tokens + feed_forward(self, tokens)


def feed_forward(block: Any, tokens: Tensor) -> Tensor:
    """The block's second norm and its MLP, with any layer scale and drop path."""
    ffn = block.ffn
    if not isinstance(ffn, FFN) or ffn.layers[-1].p:  # dropout cannot be done twice
        return ffn(block.ln2(tokens), identity=0)
    (widen, gelu, _), narrow, _ = ffn.layers
    hidden = linear_after(block.ln2, widen, tokens)
    return ffn.dropout_layer(ffn.gamma2(linear_after(gelu, narrow, hidden)))


def check_block_shape(part: str, embed_dims: int, num_layers: int, num_heads: int) -> None:
    require_count(f"The {part}'s embed_dims", embed_dims)
    require_count(f"The {part}'s num_layers", num_layers)
    require_count(f"The {part}'s num_heads", num_heads)
    if embed_dims % num_heads or embed_dims % 4:
        raise UsageError(
            f"The {part}'s embed_dims ({embed_dims}) must be a multiple of its num_heads "
            f'({num_heads}), and of 4 for the position table.'
        )


def init_linear_layers(module: nn.Module) -> None:
    """Xavier-uniform weights and zero biases, which a later `init_weights` leaves alone."""
    for part in module.modules():
        if isinstance(part, nn.Linear):
            nn.init.xavier_uniform_(part.weight)
            nn.init.zeros_(part.bias)
        elif isinstance(part, BaseModule):
            part.is_init = True
