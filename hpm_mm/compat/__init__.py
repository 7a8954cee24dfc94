"""Repairs of upstream faults, one to a file. Each says what breaks, where, and when it can go."""

from hpm_mm.compat.eager_mmdet import import_mmpretrain_without_mmdet
from hpm_mm.compat.missing_ops import provide_missing_ops
from hpm_mm.compat.mmseg_warnings import silence_mmseg_warnings
from hpm_mm.compat.multimodal import disable_broken_multimodal

# These two must come before anything imports the models of mmpretrain, mmdet or mmseg.
provide_missing_ops()
disable_broken_multimodal()

import_mmpretrain_without_mmdet()
silence_mmseg_warnings()
