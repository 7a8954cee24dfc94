"""The method. Start with `hpm.py`."""

from hpm_mm.models.backbone import HPMViT
from hpm_mm.models.data_preprocessor import HPMDataPreprocessor
from hpm_mm.models.encoder_only import HPMEncoder
from hpm_mm.models.head import HPMPretrainHead
from hpm_mm.models.hpm import HPM
from hpm_mm.models.masking import HardPatchMasking, Mask, VarianceMasking
from hpm_mm.models.neck import HPMPretrainDecoder
from hpm_mm.models.targets import EMATarget, FeatureTarget, TimmTarget

__all__ = [
    'HPM',
    'EMATarget',
    'FeatureTarget',
    'HPMDataPreprocessor',
    'HPMEncoder',
    'HPMPretrainDecoder',
    'HPMPretrainHead',
    'HPMViT',
    'HardPatchMasking',
    'Mask',
    'TimmTarget',
    'VarianceMasking',
]
