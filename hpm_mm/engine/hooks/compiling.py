"""Compiles the model's blocks for the training step, where a run is long enough to repay that."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmengine.utils import digit_version
from torch import Tensor

from hpm_mm.engine.loop import model_of
from hpm_mm.errors import UsageError, one_line
from hpm_mm.models import HPM
from hpm_mm.models.blocks import Block

MIN_ITERATIONS = 10_000
MIN_TORCH = '2.5.0'  # before it, each block would be compiled on its own


def repays_compiling(iterations: int, device: torch.device) -> bool:
    """A CPU's time goes to matrix products, which get no faster."""
    return device.type == 'cuda' and iterations >= MIN_ITERATIONS


class CompileHook(Hook):
    """Follows the config's `compile_blocks`: True, False or 'auto'.

    Blocks of one shape share their code, and no shape depends on the hard share. Between steps
    they are eager, so that a monitor's batch compiles nothing.
    """

    priority = 'HIGHEST'

    def before_train(self, runner: Runner) -> None:
        self.blocks: list[Block] = []
        model, wanted = model_of(runner), runner.cfg.get('compile_blocks', False)
        if wanted not in (True, False, 'auto'):
            raise UsageError(f"compile_blocks must be True, False or 'auto', not {wanted!r}.")
        if wanted is True and not isinstance(model, HPM):
            raise UsageError('compile_blocks is for pre-training. Leave it out of this config.')
        device = next(model.parameters()).device
        if not (repays_compiling(runner.max_iters, device) if wanted == 'auto' else wanted):
            return
        if obstacle := _obstacle(device):
            runner.logger.warning(f'Training without compiled blocks: {obstacle}')
            return
        self.blocks = [module for module in model.modules() if isinstance(module, Block)]
        self.forward = _compiled(Block.forward, device)
        runner.logger.info(f'Compiling {len(self.blocks)} blocks, which slows the first steps.')

    def before_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        for block in self.blocks:
            vars(block)['forward'] = partial(self.forward, block)

    def after_train_iter(self, runner: Runner, *args: Any, **kwargs: Any) -> None:
        for block in self.blocks:
            del vars(block)['forward']


def _compiled(function: Callable[..., Tensor], device: torch.device) -> Callable[..., Tensor]:
    # On a CPU, the matcher would put the slow fused attention back.
    options: dict[str, Any] = dict(pattern_matcher=device.type != 'cpu')
    compiled = torch.compile(function, dynamic=False, options=options)
    # DDP's gradients already leave between blocks, so it need not cut them up.
    return torch._dynamo.config.patch(optimize_ddp=False)(compiled)


@cache
def _obstacle(device: torch.device) -> str:
    """Found by trial: it takes a C++ compiler, and on a GPU Triton too."""
    if digit_version(torch.__version__) < digit_version(MIN_TORCH):
        return f'that takes PyTorch {MIN_TORCH} or later.'
    try:
        _compiled(lambda values: values.exp() + 1, device)(torch.zeros(8, device=device))
    except Exception as error:  # the compiler's backends fail in many ways
        return one_line(str(error).strip().partition('\n\n')[0])
    return ''
