"""Pictures. Plain tensors and files; no model classes."""

from hpm_mm.visualization.panel import Sample, draw_panel

__all__ = ['Sample', 'draw_panel']
