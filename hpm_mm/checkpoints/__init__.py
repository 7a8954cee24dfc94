"""Checkpoint files, where they come from, and their layouts. Plain tensors; no model classes."""

from hpm_mm.checkpoints.pretrained import read_pretrained
from hpm_mm.checkpoints.reading import load_weights, read_checkpoint
from hpm_mm.checkpoints.sources import locate_checkpoint
from hpm_mm.checkpoints.work_dir import latest_checkpoint

__all__ = [
    'latest_checkpoint',
    'load_weights',
    'locate_checkpoint',
    'read_checkpoint',
    'read_pretrained',
]
