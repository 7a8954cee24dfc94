"""mmcv's ops against plain arithmetic. Where mmcv is compiled, our stand-ins are held to it too."""

import sys
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from mmcv import ops
from mmengine.registry import MODELS, DefaultScope
from torchvision.ops import box_iou

from hpm_mm import UsageError
from hpm_mm.apis import load_config
from hpm_mm.compat import missing_ops
from hpm_mm.compat.half_precision_boxes import keep_boxes_in_float32
from hpm_mm.compat.missing_ops import has_compiled_ops


@pytest.mark.parametrize('offset', [0, 1])
def test_nms_is_greedy_suppression(offset):
    corners = 20 * torch.rand(60, 2)
    boxes, scores = torch.cat([corners, corners + 3 + 8 * torch.rand(60, 2)], dim=1), torch.rand(60)
    widened = boxes + torch.tensor([0, 0, offset, offset])
    overlaps, expected = box_iou(widened, widened), []
    for index in scores.argsort(descending=True).tolist():
        if all(overlaps[index, kept] <= 0.4 for kept in expected):
            expected.append(index)
    assert 10 < len(expected) < 60
    assert ops.nms(boxes, scores, 0.4, offset)[1].tolist() == expected
    assert missing_ops.nms(boxes, scores, 0.4, offset).tolist() == expected


def test_roi_align_is_bilinear_sampling_in_value_and_gradient():
    features = torch.randn(2, 3, 10, 12, requires_grad=True)
    rois = torch.tensor([[1, 2.5, 3.0, 19.0, 15.5]])
    pooled = ops.roi_align(features, rois, (2, 3), 0.5, 2)

    rows, columns = (
        (start + (stop - start) * (torch.arange(count) + 0.5) / count) / side - 1
        for start, stop, count, side in [(3.0, 15.5, 4, 10), (2.5, 19.0, 6, 12)]
    )
    grid = torch.stack(torch.meshgrid(columns, rows, indexing='xy'), dim=-1)[None]
    expected = F.avg_pool2d(F.grid_sample(features[1:], grid, align_corners=False), 2)
    torch.testing.assert_close(pooled, expected)
    weights = torch.randn_like(pooled)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, features, weights) for y in (pooled, expected))
    )


@pytest.mark.skipif(has_compiled_ops(), reason='mmcv is compiled')
def test_any_other_op_says_that_it_needs_compiled_mmcv():
    with pytest.raises(UsageError, match='softnms needs compiled mmcv'):
        ops.soft_nms(torch.rand(2, 4), torch.rand(2))
    with pytest.raises(UsageError, match='max pooling needs compiled mmcv'):
        ops.roi_align(torch.rand(1, 1, 4, 4), torch.zeros(1, 5), 2, 1.0, 0, 'max')


@pytest.mark.skipif(not has_compiled_ops(), reason='mmcv is not compiled')
def test_compiled_ops_are_left_alone():
    from mmcv import _ext

    assert _ext.__file__.endswith('.so')


@pytest.mark.skipif(not has_compiled_ops(), reason='mmcv is not compiled')
@pytest.mark.parametrize(('sampling_ratio', 'aligned'), [(0, True), (2, True), (2, False)])
def test_the_stand_ins_equal_the_compiled_ops(sampling_ratio, aligned):
    corners = 60 * torch.rand(300, 2) - 10  # some reach outside the map
    boxes, scores = torch.cat([corners, corners + 1 + 30 * torch.rand(300, 2)], 1), torch.rand(300)
    rois = torch.cat([torch.randint(2, (300, 1)), boxes], dim=1)
    features, weights = torch.randn(2, 3, 20, 28, requires_grad=True), torch.randn(300, 3, 7, 5)

    def results():
        pooled = ops.roi_align(features, rois, (7, 5), 0.5, sampling_ratio, 'avg', aligned)
        kept = [ops.nms(boxes, scores, 0.5, offset) for offset in (0, 1)]
        return pooled, torch.autograd.grad(pooled, features, weights), kept

    compiled = results()
    with (
        mock.patch.object(sys.modules['mmcv.ops.nms'], 'ext_module', missing_ops),
        mock.patch.object(sys.modules['mmcv.ops.roi_align'], 'ext_module', missing_ops),
    ):
        torch.testing.assert_close(results(), compiled)


def test_under_autocast_regions_keep_their_fractions_of_a_pixel(benchmark):
    cfg = load_config(benchmark('detect'))
    with DefaultScope.overwrite_default_scope('mmdet'):
        model = MODELS.build(cfg.model)
    keep_boxes_in_float32(model)
    ramp = torch.arange(256.0).expand(1, 256, 4, 256)  # exact in bfloat16
    with torch.autocast('cpu', torch.bfloat16):
        rois = torch.tensor([[0, 401.25, 2, 408.25, 6]])
        pooled = model.roi_head.bbox_roi_extractor([ramp.bfloat16()] * 4, rois)
        scores, deltas = model.rpn_head([ramp] * 5)
    torch.testing.assert_close(pooled[0, 0, 0], (401.75 + torch.arange(7)) / 2 - 0.5)
    assert {tensor.dtype for tensor in scores + deltas} == {torch.float32}
