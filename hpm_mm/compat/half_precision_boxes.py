"""Under autocast, mmdet 3.3 keeps box coordinates in 16 bits.

Anchors take the dtype of the scores, and regions that of the features. In bfloat16 a coordinate
past 512 is then a multiple of 4 pixels, and compiled NMS and RoIAlign refuse the dtype. This can go
when mmdet has back the `force_fp32` of its 2.x releases.
"""

from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from mmengine.utils import apply_to
from torch import nn

HEADS = ('rpn_head', 'bbox_head', 'mask_head')
EXTRACTORS = ('bbox_roi_extractor', 'mask_roi_extractor')


def keep_boxes_in_float32(detector: nn.Module) -> None:
    """The layers still compute in 16 bits. Without autocast, nothing changes."""
    for path, module in detector.named_modules():
        if path.endswith(HEADS):
            module.register_forward_hook(_cast_outputs)
        elif path.endswith(EXTRACTORS):
            module.register_forward_pre_hook(_cast_inputs)


@HOOKS.register_module()
class Float32BoxesHook(Hook):
    def before_run(self, runner: Runner) -> None:
        keep_boxes_in_float32(runner.model)


def _cast_outputs(module: nn.Module, inputs: Any, outputs: Any) -> Any:
    return _cast_inputs(module, outputs)


def _cast_inputs(module: nn.Module, inputs: Any) -> Any:
    return apply_to(inputs, torch.is_tensor, lambda tensor: tensor.float())
