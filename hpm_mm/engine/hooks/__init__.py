from hpm_mm.compat.accumulated_rate import AccumulatedRateHook
from hpm_mm.compat.half_precision_boxes import Float32BoxesHook
from hpm_mm.engine.hooks.buffers import BroadcastBuffersHook
from hpm_mm.engine.hooks.checkpoint import PacedCheckpointHook
from hpm_mm.engine.hooks.checkpoint_format import CheckpointFormatHook
from hpm_mm.engine.hooks.compiling import CompileHook
from hpm_mm.engine.hooks.curves import CurvesHook, SpeedHook
from hpm_mm.engine.hooks.ema import HPMEMAHook
from hpm_mm.engine.hooks.monitor import KNNHook, MonitorHook
from hpm_mm.engine.hooks.non_finite import NonFiniteHook
from hpm_mm.engine.hooks.panel import PanelHook
from hpm_mm.engine.hooks.progress import ProgressBarHook
from hpm_mm.engine.hooks.results import ResultsHook
from hpm_mm.engine.hooks.skipped_files import SkippedFilesHook
from hpm_mm.engine.hooks.stop import StopHook
from hpm_mm.engine.hooks.transfer_checks import TransferChecksHook

__all__ = [
    'AccumulatedRateHook',
    'BroadcastBuffersHook',
    'CheckpointFormatHook',
    'CompileHook',
    'CurvesHook',
    'Float32BoxesHook',
    'HPMEMAHook',
    'KNNHook',
    'MonitorHook',
    'NonFiniteHook',
    'PacedCheckpointHook',
    'PanelHook',
    'ProgressBarHook',
    'ResultsHook',
    'SkippedFilesHook',
    'SpeedHook',
    'StopHook',
    'TransferChecksHook',
]
