"""Repairs of upstream faults, one to a file. Each says what breaks, where, and when it can go."""

from hpm_mm.compat.missing_ops_warning import silence_missing_ops_warning
from hpm_mm.compat.multimodal import disable_broken_multimodal

# These two must come before anything imports `mmpretrain.models`.
silence_missing_ops_warning()
disable_broken_multimodal()
