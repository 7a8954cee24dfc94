"""The two decoders and the input that they share.

B batch, N patches, V visible, M masked, D width.
"""

import math

import torch
from mmengine.model import BaseModule
from mmpretrain.models.backbones.vision_transformer import TransformerEncoderLayer
from mmpretrain.models.utils import resize_pos_embed
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from hpm_mm.errors import require_count
from hpm_mm.models.blocks import (
    MLP_RATIO,
    NORM_EPS,
    TOKEN_STD,
    Block,
    check_block_shape,
    init_linear_layers,
)
from hpm_mm.models.masking import Mask
from hpm_mm.models.patches import Grid, put
from hpm_mm.models.positions import sincos_table

# The authors average a Xavier-initialised 512 -> 768 layer; its mean row has this spread.
SCORE_WEIGHT_STD = math.sqrt(2 / (512 + 768) / 768)


class Decoder(nn.Module):
    """Blocks, a norm and an output layer: the reconstructor, or the loss predictor."""

    def __init__(self, out_dims: int, embed_dims: int, num_layers: int, num_heads: int) -> None:
        super().__init__()
        shape, norm = (embed_dims, num_heads, MLP_RATIO * embed_dims), dict(type='LN', eps=NORM_EPS)
        self.layers = nn.ModuleList(
            Block(TransformerEncoderLayer(*shape, norm_cfg=norm)) for _ in range(num_layers)
        )
        self.norm = nn.LayerNorm(embed_dims, eps=NORM_EPS)
        self.output = nn.Linear(embed_dims, out_dims)
        init_linear_layers(self)

    def forward(self, tokens: Tensor, wanted: Tensor | None = None) -> Tensor:
        """(B, 1 + N, D) -> the output for the patches `wanted` (B, M), or for all N."""
        *layers, last = self.layers
        for layer in layers:
            tokens = layer(tokens)
        tokens = self.norm(last(tokens)[:, 1:] if wanted is None else last(tokens, wanted + 1))
        if self.output.out_features > 1:
            return self.output(tokens)
        # Scores get ranked, and bfloat16 has so few values that many would tie.
        with torch.autocast(tokens.device.type, enabled=False):
            return self.output(tokens.to(self.output.weight.dtype))


@MODELS.register_module()
class HPMPretrainDecoder(BaseModule):
    """The reconstructor and the loss predictor.

    A config gives their shape, `embed_dims`, `num_layers` and `num_heads`; `HPM` gives the rest.
    With `predictor_layers`, the predictor has a depth of its own, as in the fast recipe.
    """

    def __init__(
        self,
        in_dims: int = 768,
        out_dims: int = 768,
        grid: Grid = (14, 14),
        with_predictor: bool = True,
        embed_dims: int = 512,
        num_layers: int = 8,
        num_heads: int = 16,
        predictor_layers: int | None = None,
    ) -> None:
        super().__init__()
        self.settings = dict(embed_dims=embed_dims, num_layers=num_layers, num_heads=num_heads)
        check_block_shape('neck', **self.settings)
        self.grid = grid

        self.embed = nn.Linear(in_dims, embed_dims)
        init_linear_layers(self.embed)
        self.mask_token = nn.Parameter(TOKEN_STD * torch.randn(1, 1, embed_dims))
        self.pos_embed = nn.Parameter(sincos_table(grid, embed_dims), requires_grad=False)

        self.reconstructor = Decoder(out_dims, **self.settings)
        if predictor_layers is None:
            predictor_layers = num_layers
        else:
            require_count("The neck's predictor_layers", predictor_layers)
            self.settings.update(predictor_layers=predictor_layers)
        self.predictor = (
            Decoder(1, embed_dims, predictor_layers, num_heads) if with_predictor else None
        )
        if self.predictor is not None:
            nn.init.normal_(self.predictor.output.weight, std=SCORE_WEIGHT_STD)

    def forward(self, tokens: Tensor, grid: Grid, mask: Mask) -> tuple[Tensor, Tensor | None]:
        """Encoded visible patches (B, 1 + V, D) -> reconstruction (B, M, ·) and scores (B, M)."""
        tokens = self.embed(tokens)
        blanks = self.mask_token.expand(len(tokens), math.prod(grid), -1)
        patches = put(blanks, mask.visible, tokens[:, 1:])
        tokens = torch.cat([tokens[:, :1].to(patches.dtype), patches], dim=1) + self._table(grid)

        reconstruction = self.reconstructor(tokens, mask.masked)
        if self.predictor is None:
            return reconstruction, None
        return reconstruction, self.predictor(tokens, mask.masked).squeeze(-1)

    def score(self, tokens: Tensor, grid: Grid) -> Tensor:
        """A whole encoded image (B, 1 + N, D) -> every patch's score (B, N)."""
        assert self.predictor is not None
        return self.predictor(self.embed(tokens) + self._table(grid)).squeeze(-1)

    def _table(self, grid: Grid) -> Tensor:
        return resize_pos_embed(self.pos_embed, self.grid, grid)
