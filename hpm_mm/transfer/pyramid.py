"""ViTDet's simple feature pyramid: five scales from the backbone's one map."""

from collections.abc import Sequence

from mmengine.registry import MODELS
from mmpretrain.models.utils import LayerNorm2d
from torch import Tensor, nn

from hpm_mm.models.blocks import NORM_EPS


@MODELS.register_module()
class HPMSimplePyramid(nn.Module):
    """Maps at strides of 1/4, 1/2, 1, 2 and 4 patches, each `out_channels` deep.

    Args:
        standardize: Standardise each channel over the image first, which ViTDet does not. A briefly
            trained encoder's map is mostly one constant vector, which hides where things are.
    """

    def __init__(
        self, in_channels: int, out_channels: int = 256, standardize: bool = False
    ) -> None:
        super().__init__()
        self.input_norm = nn.InstanceNorm2d(in_channels) if standardize else nn.Identity()
        half, quarter = in_channels // 2, in_channels // 4
        rescalers: list[tuple[int, list[nn.Module]]] = [
            (quarter, [_double(in_channels, half), _norm(half), nn.GELU(), _double(half, quarter)]),
            (half, [_double(in_channels, half)]),
            (in_channels, []),
            (in_channels, [nn.MaxPool2d(2, ceil_mode=True)]),  # keeps the edge of an odd grid
        ]
        self.levels = nn.ModuleList(
            nn.Sequential(
                *layers,
                nn.Conv2d(channels, out_channels, 1, bias=False),
                _norm(out_channels),
                nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False),
                _norm(out_channels),
            )
            for channels, layers in rescalers
        )

    def forward(self, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
        source = self.input_norm(features[-1])
        maps = [level(source) for level in self.levels]
        return (*maps, maps[-1][..., ::2, ::2])


def _double(in_channels: int, out_channels: int) -> nn.Module:
    return nn.ConvTranspose2d(in_channels, out_channels, 2, stride=2)


def _norm(channels: int) -> nn.Module:
    return LayerNorm2d(channels, eps=NORM_EPS)
