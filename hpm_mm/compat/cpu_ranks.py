"""mmengine 0.10 cannot train on several CPU processes.

Every launcher selects a CUDA device, DDP is always given `device_ids`, and SyncBN, which needs a
GPU, stays in the model. This can go when mmengine looks at the device first.
"""

from collections.abc import Callable
from typing import Any
from unittest import mock

from mmengine.device import get_device
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.runner import Runner
from torch import nn


def has_cpu_ranks(runner: Runner) -> bool:
    return runner.distributed and get_device() == 'cpu'


def setup_over_gloo(setup_env: Callable[[dict[str, Any]], None], env_cfg: dict[str, Any]) -> None:
    """Run mmengine's own set-up, so that each launcher still finds its ranks in its usual way."""
    dist_cfg = {**env_cfg.get('dist_cfg', {}), 'backend': 'gloo'}
    with mock.patch('torch.cuda.set_device'):
        setup_env({**env_cfg, 'dist_cfg': dist_cfg})


def wrap_without_devices(model: nn.Module, find_unused_parameters: bool) -> nn.Module:
    return MMDistributedDataParallel(
        revert_sync_batchnorm(model),
        broadcast_buffers=False,
        find_unused_parameters=find_unused_parameters,
    )
