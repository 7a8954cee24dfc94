"""Without mmcv's compiled `_ext`, the models of mmdet 3.3 and mmseg 1.2 do not even import.

mmcv 2.1 does not build on current PyTorch, and mmcv-lite leaves `_ext` out. Mask R-CNN calls only
NMS and RoIAlign, which torchvision has. This can go when mmcv has wheels for current PyTorch.
"""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

from hpm_mm.errors import UsageError

EXTENSION = 'mmcv._ext'
AVERAGE_POOLING = 1


def has_compiled_ops() -> bool:
    """The onedl fork's own check takes our stand-in for the real thing."""
    return getattr(importlib.util.find_spec(EXTENSION), 'loader', None) is not None


def provide_missing_ops() -> None:
    if importlib.util.find_spec(EXTENSION) is not None:
        return
    stand_in = ModuleType(EXTENSION)
    vars(stand_in).update(
        # With no loader, mmengine still takes compiled mmcv to be absent.
        __spec__=ModuleSpec(EXTENSION, loader=None),
        __getattr__=_unavailable,
        get_compiler_version=lambda: 'n/a',
        get_compiling_cuda_version=lambda: 'n/a',
        nms=nms,
        roi_align_forward=roi_align_forward,
        roi_align_backward=roi_align_backward,
    )
    sys.modules[EXTENSION] = stand_in


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    corners = torch.cat([boxes[:, :2], boxes[:, 2:] + offset], dim=1)
    return torchvision.ops.nms(corners.float(), scores.float(), iou_threshold)


def roi_align_forward(
    features: Tensor, rois: Tensor, output: Tensor, *argmax: Tensor, **options: Any
) -> None:
    scale, height, width, *sampling = _roi_options(**options)
    pool = torch.ops.torchvision.roi_align
    output.copy_(pool(features.float(), rois.float(), scale, height, width, *sampling))


def roi_align_backward(
    gradient: Tensor, rois: Tensor, argmax_y: Tensor, argmax_x: Tensor, into: Tensor, **options: Any
) -> None:
    scale, height, width, *sampling = _roi_options(**options)
    spread = torch.ops.torchvision._roi_align_backward
    into.copy_(spread(gradient.float(), rois.float(), scale, height, width, *into.shape, *sampling))


def _roi_options(
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> tuple[float, int, int, int, bool]:
    if pool_mode != AVERAGE_POOLING:
        _unavailable('roi_align with max pooling')()
    return spatial_scale, aligned_height, aligned_width, sampling_ratio, aligned


def _unavailable(name: str) -> Callable[..., NoReturn]:
    if name.startswith('_'):  # asked for by `inspect` and the import system
        raise AttributeError(name)

    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise UsageError(
            f'The op {name} needs compiled mmcv. On mmcv-lite, only NMS and RoIAlign with average '
            f'pooling are available.'
        )

    return refuse
