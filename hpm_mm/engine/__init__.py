"""Training: the runner, its loop, the optimiser, the schedules and the hooks."""

from hpm_mm.engine.hooks import HPMEMAHook
from hpm_mm.engine.loop import HPMTrainLoop
from hpm_mm.engine.optimizer import HPMOptimWrapperConstructor
from hpm_mm.engine.runner import HPMRunner
from hpm_mm.engine.schedules import WarmupCosineLR

__all__ = [
    'HPMEMAHook',
    'HPMOptimWrapperConstructor',
    'HPMRunner',
    'HPMTrainLoop',
    'WarmupCosineLR',
]
