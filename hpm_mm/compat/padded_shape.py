"""mmcv 2.1's `Pad` records the padded size as the image's own.

mmdet then clips its boxes to the padding, and crashes on the mask of one that lies outside the
image. This can go when `Pad` leaves `img_shape` alone.
"""

from typing import Any

from mmcv.transforms import Pad
from mmengine.registry import TRANSFORMS


@TRANSFORMS.register_module()
class PadKeepingShape(Pad):
    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        shape = results['img_shape']
        return dict(super().transform(results), img_shape=shape)
