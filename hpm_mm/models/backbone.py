"""The encoder: mmpretrain's ViT, name for name, able to run on the visible patches alone."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmpretrain.models import VisionTransformer
from mmpretrain.models.utils import resize_pos_embed
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from hpm_mm.checkpoints import load_weights, read_pretrained
from hpm_mm.checkpoints.lineage import Lineage
from hpm_mm.checkpoints.pretrained import Pretrained
from hpm_mm.errors import UsageError, require_count
from hpm_mm.models.blocks import MLP_RATIO, TOKEN_STD, Block, check_block_shape, init_linear_layers
from hpm_mm.models.patches import Grid, patch_grid, patchify, take
from hpm_mm.models.positions import sincos_table

# The usual ViT sizes. mmpretrain's own 'small' is another network, 768 wide.
ARCHS = {
    'tiny': dict(embed_dims=192, num_layers=12, num_heads=3),
    'small': dict(embed_dims=384, num_layers=12, num_heads=6),
    'base': dict(embed_dims=768, num_layers=12, num_heads=12),
    'large': dict(embed_dims=1024, num_layers=24, num_heads=16),
}
# The relative loss holds every pair of masked patches in memory.
MAX_PATCHES = 4096


@MODELS.register_module()
class HPMViT(VisionTransformer):
    """A ViT with a frozen sine-cosine position table.

    Args:
        arch: A name in `ARCHS`, or a dict like its values, with or without `feedforward_channels`.
        img_size: One side, or (height, width). The other parts and the training crop follow it,
            as they follow `patch_size` and `in_channels`.
    """

    is_init: bool

    def __init__(
        self,
        arch: str | dict[str, int] = 'base',
        img_size: int | Sequence[int] = 224,
        patch_size: int = 16,
        in_channels: int = 3,
        init_cfg: dict[str, Any] | None = None,
    ) -> None:
        arch = resolve_arch(arch)
        img_size = _resolve_size(img_size, patch_size)
        require_count('in_channels', in_channels)
        super().__init__(arch, img_size, patch_size, in_channels, out_type='raw', init_cfg=init_cfg)
        self.patch_size = patch_size
        self.in_channels = in_channels
        self.grid = patch_grid(img_size, patch_size)
        self.settings = dict(
            arch=arch, img_size=img_size, patch_size=patch_size, in_channels=in_channels
        )
        self.origin = ''  # one line on where the weights came from
        self.lineage: Lineage = []

        self.pos_embed = nn.Parameter(sincos_table(self.grid, self.embed_dims), requires_grad=False)
        nn.init.normal_(self.cls_token, std=TOKEN_STD)
        nn.init.xavier_uniform_(self.patch_embed.projection.weight.view(self.embed_dims, -1))
        nn.init.zeros_(self.patch_embed.projection.bias)
        init_linear_layers(self.layers)
        self.layers: nn.ModuleList = nn.ModuleList(map(Block, self.layers))

    def init_weights(self) -> None:
        """Apply `init_cfg` only: the parent would put noise in the position table."""
        if self.init_cfg and not self.is_init:
            load_weights(self, self.adopt(read_pretrained(self.init_cfg, part='backbone')))
        self.is_init = True

    def adopt(self, start: Pretrained) -> dict[str, Tensor]:
        """Make `start` this encoder's ancestor, and return its tensors for this grid."""
        require_same_vit(start.settings['backbone'], self.settings, start.assumed)
        self.lineage = start.lineage
        return start.weights_at(self.grid)

    def grid_of(self, images: Tensor) -> Grid:
        if images.ndim != 4 or images.shape[1] != self.in_channels:
            raise UsageError(
                f'The model takes images of shape (batch, {self.in_channels}, height, width), '
                f'not {tuple(images.shape)}.'
            )
        if not images.is_floating_point():
            raise UsageError('The model takes floats: see model.data_preprocessor.normalize.')
        return patch_grid(images.shape[-2:], self.patch_size)

    def forward(self, images: Tensor, visible: Tensor | None = None) -> tuple[Tensor]:
        """Tokens (B, 1 + V, D) of the patches `visible` (B, V), or (B, 1 + N, D) of all."""
        table = resize_pos_embed(self.pos_embed, self.grid, self.grid_of(images))
        patches, positions = patchify(images, self.patch_size), table[:, 1:]
        if visible is not None:
            patches, positions = take(patches, visible), take(positions, visible)

        # The convolution as a matrix product, so that masked patches cost nothing.
        projection = self.patch_embed.projection
        weight = projection.weight.permute(0, 2, 3, 1).flatten(1)
        tokens = F.linear(patches, weight, projection.bias) + positions

        class_token = (self.cls_token + table[:, :1]).expand(len(images), -1, -1)
        tokens = torch.cat([class_token, tokens], dim=1)
        for layer in self.layers:
            tokens = layer(tokens)
        return (self.ln1(tokens),)


def resolve_arch(arch: str | dict[str, int]) -> dict[str, int]:
    shape = dict(arch) if isinstance(arch, dict) else dict(ARCHS.get(arch, {}))
    if shape.keys() - {'feedforward_channels'} != ARCHS['base'].keys():
        raise UsageError(
            f'arch must be one of {", ".join(ARCHS)}, or a dict with '
            f'{", ".join(ARCHS["base"])}; not {arch!r}.'
        )
    check_block_shape('backbone', shape['embed_dims'], shape['num_layers'], shape['num_heads'])
    return {'feedforward_channels': MLP_RATIO * shape['embed_dims'], **shape}


def require_same_vit(
    saved: dict[str, Any], wanted: dict[str, Any], assumed: Sequence[str] = ()
) -> None:
    """Refuse a checkpoint of another ViT. The number of heads shows in no tensor."""
    theirs = dict(saved['arch'], patch_size=saved['patch_size'])
    if 'heads' in assumed:
        del theirs['num_heads']
    if differences := [
        f'{key} is {theirs[key]} in the file and {value} in the config'
        for key, value in dict(
            resolve_arch(wanted['arch']), patch_size=wanted['patch_size']
        ).items()
        if theirs.get(key) not in (None, value)
    ]:
        raise UsageError(
            f'The checkpoint does not fit the model: {"; ".join(differences)}. Set '
            f'model.backbone.arch and .patch_size to match, as the `hpm` commands do.'
        )


def as_sides(img_size: int | Sequence[int]) -> tuple[int, int]:
    """(height, width)."""
    sides: Any = tuple(img_size) if isinstance(img_size, list | tuple) else (img_size, img_size)
    if len(sides) != 2:
        raise UsageError(f'img_size must be one side or (height, width), not {img_size!r}.')
    for side in sides:
        require_count('The image size', side)
    return sides[0], sides[1]


def _resolve_size(img_size: int | Sequence[int], patch_size: int) -> tuple[int, ...]:
    sides = as_sides(img_size)
    require_count('The patch size', patch_size)
    if (num_patches := math.prod(patch_grid(sides, patch_size))) > MAX_PATCHES:
        raise UsageError(
            f'An image of {sides[0]}x{sides[1]} has {num_patches:,} patches of {patch_size} '
            f'pixels, and the limit is {MAX_PATCHES:,}. Use a smaller image or a larger patch.'
        )
    return sides
