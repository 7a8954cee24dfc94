"""What the student reconstructs.

A target generator maps images to one row per patch, (B, N, `out_dims`). The reconstructor's
output width follows `out_dims`.
"""

from torch import Tensor, nn

from hpm_mm.models.patches import patchify


class PixelTarget(nn.Module):
    """The normalised image's own pixels."""

    def __init__(self, patch_size: int, channels: int) -> None:
        super().__init__()
        self.patch_size = patch_size
        self.out_dims = patch_size * patch_size * channels

    def forward(self, images: Tensor) -> Tensor:
        return patchify(images, self.patch_size)
