from hpm_mm.compat.accumulated_rate import AccumulatedRateHook
from hpm_mm.engine.hooks.checkpoint import CheckpointFormatHook, PacedCheckpointHook
from hpm_mm.engine.hooks.ema import HPMEMAHook
from hpm_mm.engine.hooks.panel import PanelHook
from hpm_mm.engine.hooks.progress import ProgressBarHook
from hpm_mm.engine.hooks.skipped_files import SkippedFilesHook

__all__ = [
    'AccumulatedRateHook',
    'CheckpointFormatHook',
    'HPMEMAHook',
    'PacedCheckpointHook',
    'PanelHook',
    'ProgressBarHook',
    'SkippedFilesHook',
]
