"""Images as sequences of patches, in raster order.

B batch, N patches, C channels, D width. Inside a flattened patch: row, column, channel.
"""

from collections.abc import Sequence

from torch import Tensor

from hpm_mm.errors import UsageError

Grid = tuple[int, int]  # rows, columns


def patch_grid(img_size: Sequence[int], patch_size: int) -> Grid:
    """The grid that tiles an image of this height and width exactly."""
    height, width = img_size
    if height % patch_size or width % patch_size:
        nearest = [max(round(side / patch_size), 1) * patch_size for side in img_size]
        raise UsageError(
            f'Patches of {patch_size} pixels do not divide an image of {height}x{width}. '
            f'The nearest valid size is {nearest[0]}x{nearest[1]}.'
        )
    return height // patch_size, width // patch_size


def patchify(images: Tensor, patch_size: int) -> Tensor:
    """(B, C, height, width) -> (B, N, patch_size² C)."""
    rows, columns = patch_grid(images.shape[-2:], patch_size)
    tiles = images.unflatten(3, (columns, patch_size)).unflatten(2, (rows, patch_size))
    return tiles.permute(0, 2, 4, 3, 5, 1).reshape(len(images), rows * columns, -1)


def unpatchify(patches: Tensor, grid: Grid, patch_size: int) -> Tensor:
    """(B, N, patch_size² C) -> (B, C, height, width)."""
    tiles = patches.reshape(len(patches), *grid, patch_size, patch_size, -1)
    return tiles.permute(0, 5, 1, 3, 2, 4).flatten(4, 5).flatten(2, 3)


def patch_variance(images: Tensor, patch_size: int) -> Tensor:
    """(B, N): the mean over channels of each one's variance, so that a flat colour has none."""
    patches = patchify(images, patch_size).unflatten(-1, (-1, images.shape[1]))
    return patches.var(dim=2, correction=0).mean(dim=-1)


def take(sequence: Tensor, indices: Tensor) -> Tensor:
    """The rows `indices` (B, K) of `sequence` (B or 1, N, D), as (B, K, D)."""
    sequence = sequence.expand(len(indices), -1, -1)
    return sequence.gather(1, indices[..., None].expand(-1, -1, sequence.shape[-1]))


def put(sequence: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    """A copy of `sequence` (B, N, D) with `rows` (B, K, D) at `indices` (B, K)."""
    return sequence.scatter(1, indices[..., None].expand_as(rows), rows.to(sequence.dtype))
