"""A downstream config's heads and pipelines, made to follow its backbone's shape and input size."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from typing import Any

from mmengine.config import Config

from hpm_mm.datasets.images import Size
from hpm_mm.errors import require_count
from hpm_mm.models.backbone import as_sides, resolve_arch
from hpm_mm.models.patches import patch_grid

LOADERS = ('train_dataloader', 'val_dataloader', 'test_dataloader')
PYRAMID_STRIDES = (0.25, 0.5, 1, 2, 4)  # in patches
FINEST_SCALE = 3.5  # in patches: a region of twice this side goes to the second level
SLIDE_STRIDE = 2 / 3  # of the crop
MAX_ASPECT = 4  # a segmenter's input is no longer than this many crops


@contextmanager
def following_backbone(cfg: Config) -> Iterator[None]:
    """Whatever depends on a setting of the backbone that changes in this block changes too."""
    before = _dependents(cfg)
    yield
    for key, value in _dependents(cfg).items():
        if value != before.get(key, value):
            set_where_present(cfg, {key: value})


def set_where_present(cfg: Config, options: Mapping[str, Any]) -> None:
    """Set the keys that the config has. 'Pad:size' is that of each `Pad` in its pipelines."""
    for key, value in options.items():
        transform, _, path = key.rpartition(':')
        *parents, name = path.split('.')
        if transform:
            sections = [
                step for steps in pipelines(cfg) for step in steps if step['type'] == transform
            ]
        else:
            sections = [reduce(lambda section, part: section.get(part) or {}, parents, cfg)]
        for section in sections:
            if name in section:
                section[name] = value


def pipelines(cfg: Config) -> list[list[dict[str, Any]]]:
    of_loaders = [cfg[name].dataset.get('pipeline', []) for name in LOADERS if cfg.get(name)]
    return [*of_loaders, cfg.get('test_pipeline', [])]


def _dependents(cfg: Config) -> dict[str, Any]:
    backbone = cfg.get('model', {}).get('backbone') or {}
    rules = _RULES.get(backbone.get('type', ''))
    if rules is None or not {'arch', 'img_size', 'patch_size'} <= backbone.keys():
        return {}
    size, patch_size = as_sides(backbone['img_size']), backbone['patch_size']
    require_count('The patch size', patch_size)
    patch_grid(size, patch_size)  # refuses a size that the patch does not divide
    return rules(resolve_arch(backbone['arch'])['embed_dims'], size, patch_size)


def _for_classifier(width: int, size: Size, patch_size: int) -> dict[str, Any]:
    return {
        'model.head.in_channels': width,
        'HPMLoadRandomCrop:img_size': size,
        'HPMLoadEvaluationCrop:img_size': size,
    }


def _for_detector(width: int, size: Size, patch_size: int) -> dict[str, Any]:
    strides = [_tidy(patch_size * stride) for stride in PYRAMID_STRIDES]
    options = {
        'model.neck.in_channels': width,
        'model.rpn_head.anchor_generator.strides': strides,
    }
    for extractor in ('model.roi_head.bbox_roi_extractor', 'model.roi_head.mask_roi_extractor'):
        options[f'{extractor}.featmap_strides'] = strides[:-1]
        options[f'{extractor}.finest_scale'] = _tidy(patch_size * FINEST_SCALE)
    sized = (
        'RandomResize:scale',
        'Resize:scale',
        'RandomCrop:crop_size',
        'Pad:size',
        'PadKeepingShape:size',
    )
    return options | dict.fromkeys(sized, size[::-1])  # mmdet has the width first


def _for_segmenter(width: int, size: Size, patch_size: int) -> dict[str, Any]:
    scale = (MAX_ASPECT * max(size), min(size))
    return {
        'model.neck.embed_dim': width,
        'model.decode_head.in_channels': [width] * 4,
        'model.decode_head.channels': width,
        'model.auxiliary_head.in_channels': width,
        'model.data_preprocessor.size': size,
        'model.data_preprocessor.test_cfg.size': size,
        'model.test_cfg.crop_size': size,
        'model.test_cfg.stride': tuple(int(side * SLIDE_STRIDE) for side in size),
        'RandomCrop:crop_size': size,
        'RandomResize:scale': scale,
        'Resize:scale': scale,
    }


def _tidy(value: float) -> Any:
    return int(value) if value == int(value) else value


_RULES: dict[str, Callable[[int, Size, int], dict[str, Any]]] = {
    'HPMTransferViT': _for_classifier,
    'HPMDetectionViT': _for_detector,
    'HPMSegmentationViT': _for_segmenter,
}
