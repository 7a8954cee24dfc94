"""The paper's algorithm with no shortcut, on stock mmpretrain layers: a peer, and a test oracle.

It does the work that the authors' code does. It embeds and decodes every patch, its teacher also
reconstructs, its masks are built image by image, and its average moves tensor by tensor. Apart from
the position table it shares no code with `HPM`, whose parameter names it has.

B batch, N patches, V visible, M masked, D width.
"""

import copy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.hooks import Hook
from mmengine.model import BaseModel
from mmengine.runner import Runner
from mmpretrain.models import VisionTransformer
from mmpretrain.models.backbones.vision_transformer import TransformerEncoderLayer
from mmpretrain.models.utils.attention import (
    MultiheadAttention,
    scaled_dot_product_attention_pyimpl,
)
from torch import Tensor, nn

from hpm_mm.models.positions import sincos_table


class PlainDecoder(nn.Module):
    def __init__(self, out_dims: int, embed_dims: int, num_layers: int, num_heads: int) -> None:
        super().__init__()
        shape, norm = (embed_dims, num_heads, 4 * embed_dims), dict(type='LN', eps=1e-6)
        blocks = (TransformerEncoderLayer(*shape, norm_cfg=norm) for _ in range(num_layers))
        self.layers = nn.Sequential(*blocks)
        self.norm = nn.LayerNorm(embed_dims, eps=1e-6)
        self.output = nn.Linear(embed_dims, out_dims)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.output(self.norm(self.layers(tokens)))[:, 1:]


class PlainNetwork(nn.Module):
    """The student, and copied whole, the teacher."""

    def __init__(self, backbone: dict[str, Any], neck: dict[str, int]) -> None:
        super().__init__()
        self.backbone = vit = VisionTransformer(**backbone)
        width, pixels = neck['embed_dims'], vit.patch_embed.projection.weight[0].numel()
        vit.pos_embed = _table(vit.patch_resolution, vit.embed_dims)
        self.neck: Any = nn.Module()
        self.neck.embed = nn.Linear(vit.embed_dims, width)
        self.neck.mask_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.neck.pos_embed = _table(vit.patch_resolution, width)
        self.neck.reconstructor = PlainDecoder(pixels, **neck)
        self.neck.predictor = PlainDecoder(pixels, **neck)

    def forward(self, images: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """With `mask` (B, N), True = masked: every patch's reconstruction and score."""
        vit, neck, batch = self.backbone, self.neck, len(images)
        patches = vit.patch_embed(images)[0] + vit.pos_embed[:, 1:]
        class_token = (vit.cls_token + vit.pos_embed[:, :1]).expand(batch, -1, -1)
        tokens = torch.cat([class_token, patches[~mask].view(batch, -1, vit.embed_dims)], dim=1)
        for layer in vit.layers:
            tokens = layer(tokens)
        tokens = neck.embed(vit.ln1(tokens)).float()

        filled = neck.mask_token.repeat(*mask.shape, 1)
        filled[~mask] = tokens[:, 1:].flatten(0, 1)
        tokens = torch.cat([tokens[:, :1], filled], dim=1) + neck.pos_embed
        return neck.reconstructor(tokens), neck.predictor(tokens).mean(dim=-1)


class PlainHPM(BaseModel):
    """`backbone` and `neck` are as in `HPM.settings`. The authors have no fused attention."""

    def __init__(
        self,
        backbone: dict[str, Any],
        neck: dict[str, int],
        num_masked: int,
        num_hard: int,
        fused_attention: bool = False,
        data_preprocessor: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(data_preprocessor)
        self.student = PlainNetwork(backbone, neck)
        self.teacher = copy.deepcopy(self.student).requires_grad_(False)
        self.patch_size = backbone['patch_size']
        self.num_masked, self.num_hard = num_masked, num_hard
        for module in self.modules():
            if isinstance(module, MultiheadAttention) and not fused_attention:
                module.scaled_dot_product_attention = scaled_dot_product_attention_pyimpl

    def forward(self, inputs: Any, data_samples: Any = None, mode: str = 'loss') -> Any:
        images = inputs[0] if isinstance(inputs, list) else inputs
        return self.loss(images, self.draw_mask(self.score(images)))

    @torch.no_grad()
    def score(self, images: Tensor) -> Tensor:
        num_patches = self.teacher.neck.pos_embed.shape[1] - 1
        return self.teacher(images, images.new_zeros(len(images), num_patches, dtype=torch.bool))[1]

    def draw_mask(self, scores: Tensor) -> Tensor:
        mask = torch.zeros_like(scores, dtype=torch.bool)
        for row, ranking in zip(mask, scores.argsort(dim=1, descending=True), strict=True):
            hard, rest = np.split(ranking.cpu().numpy(), [self.num_hard])
            drawn = np.random.permutation(rest)[: self.num_masked - self.num_hard]
            row[torch.from_numpy(np.concatenate([hard, drawn]))] = True
        return mask

    def loss(self, images: Tensor, mask: Tensor) -> dict[str, Tensor]:
        reconstruction, scores = self.student(images, mask)
        size = self.patch_size
        pixels = images.unfold(2, size, size).unfold(3, size, size).permute(0, 2, 3, 4, 5, 1)
        errors = (reconstruction - pixels.reshape(reconstruction.shape)).square().mean(dim=-1)
        errors, scores = (each[mask].view(len(images), -1).float() for each in (errors, scores))

        order = (errors[:, :, None] - errors[:, None, :]).detach().sign()
        pair_losses = -F.logsigmoid(order * (scores[:, :, None] - scores[:, None, :]))
        loss_pred = (pair_losses * order.abs()).sum() / order.abs().sum()
        return dict(loss_rec=errors.mean(), loss_pred=loss_pred)

    @torch.no_grad()
    def update_teacher(self, momentum: float) -> None:
        for old, new in zip(self.teacher.parameters(), self.student.parameters(), strict=True):
            old.copy_(momentum * old + (1 - momentum) * new)


class PlainEMAHook(Hook):
    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        runner.model.update_teacher(momentum=0.999)


def _table(grid: tuple[int, int], width: int) -> nn.Parameter:
    return nn.Parameter(sincos_table(grid, width), requires_grad=False)
