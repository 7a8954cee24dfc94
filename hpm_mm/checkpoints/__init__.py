"""Checkpoint files and their layouts. Plain tensors; no model classes."""

from hpm_mm.checkpoints.pretrained import load_pretrained
from hpm_mm.checkpoints.reading import load_weights, read_checkpoint
from hpm_mm.checkpoints.work_dir import latest_checkpoint

__all__ = ['latest_checkpoint', 'load_pretrained', 'load_weights', 'read_checkpoint']
