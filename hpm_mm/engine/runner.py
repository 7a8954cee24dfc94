"""mmengine's Runner, with CPU ranks, safe checkpoints and a resume that follows the config."""

import logging
from collections.abc import Sized
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import Any, cast

from mmengine.dist import all_gather_object, master_only
from mmengine.logging import MMLogger
from mmengine.registry import DATASETS, RUNNERS
from mmengine.runner import Runner
from torch import nn
from torch.utils.data import DataLoader

from hpm_mm.checkpoints import (
    latest_checkpoint,
    load_weights,
    native,
    read_checkpoint,
)
from hpm_mm.checkpoints.files import write_file
from hpm_mm.checkpoints.lineage import lineage_from
from hpm_mm.checkpoints.native import Checkpoint
from hpm_mm.checkpoints.work_dir import atomically
from hpm_mm.compat import cpu_ranks
from hpm_mm.compat.buffered_saves import saving_with
from hpm_mm.compat.file_client_warning import silence_file_client_warning
from hpm_mm.compat.idle_workers import end_workers
from hpm_mm.compat.log_buffers import ShortLogBuffersHook
from hpm_mm.compat.missing_compiler_noise import quiet_version_checks
from hpm_mm.compat.mlflow_files import allow_default_mlflow_store
from hpm_mm.compat.mmseg_warnings import silence_metric_prefix_warning
from hpm_mm.compat.shared_names import forget_run_called
from hpm_mm.compat.stale_store import keys_apart_from_earlier_attempts
from hpm_mm.datasets.labelled import LabelledDataset
from hpm_mm.engine.allocator import reusing_memory
from hpm_mm.engine.hooks import CompileHook, HPMEMAHook, NonFiniteHook, StopHook
from hpm_mm.engine.loop import applicable_options, model_of
from hpm_mm.engine.ownership import refuse_used_work_dir
from hpm_mm.engine.precision import resolve_precision
from hpm_mm.engine.resuming import follow_config, require_shared_checkpoint
from hpm_mm.engine.saved_config import save_config
from hpm_mm.engine.schedules import StatelessLR
from hpm_mm.engine.signals import shield_worker
from hpm_mm.errors import UsageError, config_mistakes
from hpm_mm.models import HPM, HPMEncoder
from hpm_mm.models.targets import require_same_target

STOCK_HOOKS = ('runtime_info', 'timer', 'sampler_seed', 'logger', 'param_scheduler', 'checkpoint')


def _built_and_checked(config: Any) -> Any:
    """A sampler fixes its length when it is built, so bad files must have gone by then."""
    dataset = DATASETS.build(config) if isinstance(config, dict) else config
    if hasattr(dataset, 'full_init'):
        dataset.full_init()
    if isinstance(dataset, Sized) and len(sizes := set(all_gather_object(len(dataset)))) > 1:
        raise UsageError(
            f'The processes found from {min(sizes):,} to {max(sizes):,} images. All machines must '
            f'see the same files.'
        )
    if isinstance(dataset, LabelledDataset) and dataset.split != 'train':
        dataset.drop_unreadable()
    return dataset


@RUNNERS.register_module()
class HPMRunner(Runner):
    """Reads two more config keys, which `hpm pretrain` sets.

    `console_log_level` leaves the log file's level alone. `num_processes` is what the batch was
    fitted for.
    """

    _load_from: str | None
    _train_loop: Any

    def __init__(self, model: Any, work_dir: str, *args: Any, **kwargs: Any) -> None:
        self.trains = kwargs.get('train_cfg') is not None
        self.has_initial_weights = False
        if self.trains and not kwargs.get('resume'):
            refuse_used_work_dir(Path(work_dir))
        elif self.trains and kwargs.get('load_from'):
            refuse_used_work_dir(Path(work_dir), resumed_file=kwargs['load_from'])
        allow_default_mlflow_store(kwargs.get('visualizer'))
        with config_mistakes():
            super().__init__(model, work_dir, *args, **kwargs)

    # These are built later than the rest of the config.
    build_train_loop = config_mistakes()(Runner.build_train_loop)
    build_val_loop = config_mistakes()(Runner.build_val_loop)
    build_test_loop = config_mistakes()(Runner.build_test_loop)
    build_optim_wrapper = config_mistakes()(Runner.build_optim_wrapper)
    build_param_scheduler = config_mistakes()(Runner.build_param_scheduler)

    @staticmethod
    def build_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> DataLoader[Any]:
        if isinstance(dataloader, dict):
            dataloader = applicable_options(dataloader)
            dataloader['dataset'] = _built_and_checked(dataloader['dataset'])
        loader = Runner.build_dataloader(dataloader, *args, **kwargs)
        loader.worker_init_fn = partial(shield_worker, then=loader.worker_init_fn)
        return loader

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        """Every run gets these safeguards, whatever its config was copied from."""
        self.stop_hook = StopHook()
        ours = dict(
            non_finite=NonFiniteHook(), buffer_length=ShortLogBuffersHook(), compile=CompileHook()
        )
        hooks = dict(hooks or {})
        if isinstance(options := hooks.get('non_finite'), dict):
            hooks['non_finite'] = {'type': 'NonFiniteHook', **options}
        # mmengine takes None to switch off its own hooks, but not others.
        kept = {name: hook for name, hook in (ours | hooks).items() if hook or name in STOCK_HOOKS}
        super().register_default_hooks(kept)

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        with keys_apart_from_earlier_attempts():
            if cpu_ranks.has_cpu_ranks(self):
                cpu_ranks.setup_over_gloo(super().setup_env, env_cfg)
            else:
                super().setup_env(env_cfg)

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> nn.Module:
        if cpu_ranks.has_cpu_ranks(self):
            find_unused = self.cfg.get('find_unused_parameters', False)
            return cpu_ranks.wrap_without_devices(model, find_unused)
        return super().wrap_model(model_wrapper_cfg, model)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        forget_run_called(self.experiment_name)
        logger = super().build_logger(*args, **kwargs)
        silence_file_client_warning(logger)
        silence_metric_prefix_warning(logger)
        for handler in logger.handlers:
            if isinstance(handler, logging.FileHandler):  # a path need not be UTF-8
                cast(TextIOWrapper, handler.stream).reconfigure(errors='backslashreplace')
            elif self.rank == 0 and (level := self.cfg.get('console_log_level')):
                handler.setLevel(level)
        return logger

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        with quiet_version_checks():
            super()._log_env(env_cfg)

    @master_only
    def dump_config(self) -> None:
        source = Path(self.cfg.filename or 'hpm_config.py')
        target = Path(self.work_dir, source.with_suffix('.py').name)
        if self.trains and target.resolve() != source.resolve():
            save_config(self.cfg, target)

    def train(self) -> nn.Module:
        if isinstance(model_of(self), HPMEncoder):
            raise UsageError(
                'An encoder alone cannot train. Use `hpm pretrain IMAGES --init FILE`.'
            )
        has_teacher = getattr(model_of(self), 'teacher', None) is not None
        if has_teacher and not any(isinstance(hook, HPMEMAHook) for hook in self.hooks):
            raise UsageError("The teacher would never learn: custom_hooks needs an 'HPMEMAHook'.")
        if self.cfg.get('num_processes', self.world_size) != self.world_size:
            self.logger.warning(
                f'The batch and rate were fitted for {self.cfg.num_processes} processes, and '
                f'there are {self.world_size}: the total batch changes, and the rate does not.'
            )
        if precision := self.cfg.get('optim_wrapper', {}).get('precision'):
            device = next(self.model.parameters()).device
            self.logger.info(f'Training in {resolve_precision(precision, device)} on {device}.')
        if self._resume and not self._load_from:
            require_shared_checkpoint(Path(self.work_dir))
        self._init_model_weights()  # a wrong checkpoint fails before any data is read
        if self.stop_hook not in self.hooks:
            self.register_hook(self.stop_hook)  # now, to come after all others
        self._train_loop = self.build_train_loop(self._train_loop)
        with self.stop_hook.request.listening(), reusing_memory():
            try:
                return super().train()
            finally:
                end_workers(self)

    def _init_model_weights(self) -> None:
        """Once, and not where a whole model is loaded: its pre-training file may be gone by now."""
        will_load = self._load_from or (self._resume and latest_checkpoint(Path(self.work_dir)))
        if not (self.has_initial_weights or will_load):
            super()._init_model_weights()
        self.has_initial_weights = True

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, **kwargs: Any) -> None:
        """A file gets its name only once it is whole."""
        with atomically(Path(out_dir, filename)) as draft, saving_with(write_file):
            super().save_checkpoint(out_dir, draft.name, *args, **kwargs)

    def load_or_resume(self) -> None:
        if self._resume and self._load_from is None:
            if (latest := latest_checkpoint(Path(self.work_dir))) is None:
                self.logger.warning(f'Nothing to resume in {self.work_dir}: starting afresh.')
                return
            self._load_from = str(latest)
        super().load_or_resume()

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> Checkpoint:
        """Unlike mmengine's: never unpickles objects, and refuses weights that do not fit."""
        # Not mapped, or the optimiser would keep its state in a file that the run deletes.
        is_downstream = not isinstance(model_of(self), HPM)
        checkpoint = read_checkpoint(filename, mapped=False, with_head=is_downstream)
        if not is_downstream and 'neck' in native.settings_of(checkpoint):
            require_same_target(native.settings_of(checkpoint), model_of(self).settings)
        self.call_hook('after_load_checkpoint', checkpoint=checkpoint)
        load_weights(model_of(self), checkpoint['state_dict'])
        if self._resume:
            follow_config(self, checkpoint, filename)
        else:
            model_of(self).backbone.lineage = lineage_from(checkpoint, filename)
        self._has_loaded = True
        self.logger.info(f'Loaded {filename}')
        return checkpoint

    def resume(self, filename: str, *args: Any, **kwargs: Any) -> None:
        self._resume, seed = True, self.seed
        super().resume(filename, *args, **kwargs)
        sampler: Any = getattr(self.train_dataloader.batch_sampler, 'sampler', None)
        # mmengine takes up the file's seed only after the sampler was built.
        if getattr(sampler, 'seed', None) == seed:
            sampler.seed = self.seed
        for scheduler in self.param_schedulers or []:
            if isinstance(scheduler, StatelessLR):
                scheduler.seek(self.iter)
