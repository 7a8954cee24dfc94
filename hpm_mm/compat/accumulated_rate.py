"""mmengine 0.10's `auto_scale_lr` leaves gradient accumulation out of the total batch.

A hook makes up the missing factor, so a stock Runner gets it too. This can go when
`Runner.scale_lr` reads `accumulative_counts`.
"""

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner


@HOOKS.register_module()
class AccumulatedRateHook(Hook):
    def before_run(self, runner: Runner) -> None:
        if not (runner.auto_scale_lr or {}).get('enable'):
            return
        counts = runner.optim_wrapper._accumulative_counts
        if counts == 1:
            return
        runner.logger.info(f'Scaling the LR by a further {counts} for gradient accumulation.')
        for group in runner.optim_wrapper.param_groups:
            for key in group.keys() & {'lr', 'initial_lr'}:
                group[key] *= counts
        for scheduler in runner.param_schedulers or []:
            if scheduler.param_name == 'lr':
                scheduler.base_values = [counts * rate for rate in scheduler.base_values]
