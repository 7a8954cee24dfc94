"""The linear probe's head."""

from collections.abc import Sequence
from typing import Any

from mmengine.registry import MODELS
from mmpretrain.models import LinearClsHead
from torch import Tensor, nn

from hpm_mm.models.blocks import NORM_EPS


@MODELS.register_module()
class HPMProbeHead(LinearClsHead):
    """A linear layer on features that BatchNorm standardises, with no affine part."""

    def __init__(self, num_classes: int, in_channels: int, **kwargs: Any) -> None:
        super().__init__(num_classes, in_channels, **kwargs)
        self.norm = nn.BatchNorm1d(in_channels, eps=NORM_EPS, affine=False)

    def pre_logits(self, feats: Sequence[Tensor]) -> Tensor:
        return self.norm(feats[-1])
