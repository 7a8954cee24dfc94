"""Pictures. Plain tensors and files; no model classes."""

from hpm_mm.visualization.panel import Sample, draw_panel
from hpm_mm.visualization.predictions import draw_prediction

__all__ = ['Sample', 'draw_panel', 'draw_prediction']
