"""The encoder inside a classifier, a detector and a segmenter. Start with `backbone.py`.

Importing this registers the parts in mmengine's root registry, which every toolbox sees. Only
`coco_metric.py` imports one of the optional toolboxes, so a config has to name it.
"""

from hpm_mm.transfer.backbone import HPMTransferViT
from hpm_mm.transfer.detection_vit import HPMDetectionViT
from hpm_mm.transfer.probe_head import HPMProbeHead
from hpm_mm.transfer.pyramid import HPMSimplePyramid
from hpm_mm.transfer.segmentation_vit import HPMSegmentationViT

__all__ = [
    'HPMDetectionViT',
    'HPMProbeHead',
    'HPMSegmentationViT',
    'HPMSimplePyramid',
    'HPMTransferViT',
]
