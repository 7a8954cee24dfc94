"""Training: the runner, its loops, the optimiser, the schedules and the hooks."""

from hpm_mm.engine.hooks import HPMEMAHook
from hpm_mm.engine.loop import HPMStepLoop, HPMTrainLoop
from hpm_mm.engine.optimizer import HPMOptimWrapperConstructor
from hpm_mm.engine.runner import HPMRunner
from hpm_mm.engine.schedules import WarmupCosineLR, WarmupLinearLR, WarmupStepLR

__all__ = [
    'HPMEMAHook',
    'HPMOptimWrapperConstructor',
    'HPMRunner',
    'HPMStepLoop',
    'HPMTrainLoop',
    'WarmupCosineLR',
    'WarmupLinearLR',
    'WarmupStepLR',
]
