"""Images and labels from folders. Plain tensors and files; no model classes."""

from hpm_mm.compat.padded_shape import PadKeepingShape
from hpm_mm.datasets.class_folders import HPMClassFolders
from hpm_mm.datasets.coco_folder import HPMCocoFolder
from hpm_mm.datasets.folder import HPMImageFolder
from hpm_mm.datasets.images import read_central_crop
from hpm_mm.datasets.label_map_folders import HPMLabelMapFolders
from hpm_mm.datasets.listing import list_images
from hpm_mm.datasets.sampler import Draw, HPMSampler
from hpm_mm.datasets.transforms import (
    HPMLoadEvaluationCrop,
    HPMLoadImage,
    HPMLoadLabelMap,
    HPMLoadRandomCrop,
)

__all__ = [
    'Draw',
    'HPMClassFolders',
    'HPMCocoFolder',
    'HPMImageFolder',
    'HPMLabelMapFolders',
    'HPMLoadEvaluationCrop',
    'HPMLoadImage',
    'HPMLoadLabelMap',
    'HPMLoadRandomCrop',
    'HPMSampler',
    'PadKeepingShape',
    'list_images',
    'read_central_crop',
]
