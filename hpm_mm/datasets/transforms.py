"""The first steps of a downstream pipeline: they read files just as pre-training does.

They give BGR pixels (height, width, 3), which the toolboxes' other transforms expect. Where an
inferencer has already put such pixels in `img`, they read no file.
"""

import random
from collections.abc import Sequence

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS
from PIL import Image

from hpm_mm.datasets.images import RandomCrop, Size, evaluation_crop, read_image
from hpm_mm.datasets.label_maps import read_labels
from hpm_mm.datasets.labelled import Record, require_size


@TRANSFORMS.register_module()
class HPMLoadImage(BaseTransform):
    """The whole upright picture, or an error if its annotation has another size."""

    def transform(self, results: Record) -> Record:
        _set_image(results, np.asarray(_picture(results)))
        if 'height' in results:
            require_size(results, results['ori_shape'], (results['height'], results['width']))
        return results


@TRANSFORMS.register_module()
class HPMLoadEvaluationCrop(BaseTransform):
    def __init__(self, img_size: Size) -> None:
        self.img_size = img_size

    def transform(self, results: Record) -> Record:
        picture = _picture(results, min_side=3 * max(self.img_size))
        return _set_image(results, np.asarray(evaluation_crop(picture, self.img_size)))


@TRANSFORMS.register_module()
class HPMLoadRandomCrop(BaseTransform):
    """Pre-training's random resized crop and flip."""

    def __init__(
        self,
        img_size: Size,
        crop_area: Sequence[float] = (0.08, 1.0),
        crop_ratio: Sequence[float] = (3 / 4, 4 / 3),
        flip_prob: float = 0.5,
    ) -> None:
        area, ratio = (crop_area[0], crop_area[1]), (crop_ratio[0], crop_ratio[1])
        self.crop = RandomCrop(img_size, area, ratio, flip_prob)

    def transform(self, results: Record) -> Record:
        pixels = self.crop.read(results['img_path'], random.Random(random.getrandbits(63)))
        return _set_image(results, pixels.permute(1, 2, 0).numpy())


@TRANSFORMS.register_module()
class HPMLoadLabelMap(BaseTransform):
    """The class numbers of `HPMLabelMapFolders`, or an error if the image has another size."""

    def transform(self, results: Record) -> Record:
        encoding = results['label_values'], results['ignored_values']
        labels = read_labels(results['seg_map_path'], *encoding)
        require_size(results, results['ori_shape'], labels.shape)
        results.update(gt_seg_map=labels, seg_fields=['gt_seg_map'])
        return results


def _picture(results: Record, min_side: int | None = None) -> Image.Image:
    if 'img' in results:
        return Image.fromarray(results['img'][..., ::-1])
    return read_image(results['img_path'], min_side)


def _set_image(results: Record, rgb: np.ndarray) -> Record:
    pixels = np.ascontiguousarray(rgb[..., ::-1])
    results.update(img=pixels, img_shape=pixels.shape[:2], ori_shape=pixels.shape[:2])
    return results
