"""Images from folders. Plain tensors and files; no model classes."""

from hpm_mm.datasets.folder import HPMImageFolder
from hpm_mm.datasets.images import read_central_crop
from hpm_mm.datasets.listing import list_images
from hpm_mm.datasets.sampler import Draw, HPMSampler

__all__ = ['Draw', 'HPMImageFolder', 'HPMSampler', 'list_images', 'read_central_crop']
