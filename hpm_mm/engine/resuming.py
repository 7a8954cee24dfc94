"""Where in its data a run stands, and how a saved training state meets today's config."""

from pathlib import Path
from typing import Any

from mmengine.dist import all_gather_object
from mmengine.runner import EpochBasedTrainLoop, Runner

from hpm_mm.checkpoints import latest_checkpoint, native
from hpm_mm.engine.loop import HPMTrainLoop, batch_size_of
from hpm_mm.errors import UsageError


def total_batch_of(runner: Runner) -> int:
    return batch_size_of(runner) * runner.world_size * runner.optim_wrapper._accumulative_counts


def position_of(runner: Runner, meta: dict[str, Any]) -> dict[str, int]:
    """What a checkpoint needs to carry on with another batch or number of processes."""
    position = dict(
        num_images=len(runner.train_dataloader.dataset),
        num_processes=runner.world_size,
        total_batch=total_batch_of(runner),
    )
    if isinstance(runner.train_loop, EpochBasedTrainLoop):
        batches = meta['iter'] - meta['epoch'] * len(runner.train_dataloader)
        steps = max(batches, 0) // runner.optim_wrapper._accumulative_counts
        position.update(images_into_epoch=steps * position['total_batch'])
    return position


def require_shared_checkpoint(work_dir: Path) -> None:
    """Ranks that resumed from different points would wait for each other for ever."""
    latest = latest_checkpoint(work_dir)
    if len(found := set(all_gather_object(latest.name if latest else 'none'))) > 1:
        names = ' and '.join(sorted(found))
        raise UsageError(
            f'The machines find different checkpoints in {work_dir}: {names}. '
            f"Put the work dir on a shared file system, or copy the first node's to the others."
        )


def follow_config(runner: Runner, checkpoint: native.Checkpoint, filename: str) -> None:
    """Edit the saved training state, so that today's config wins where the two differ."""
    if 'optimizer' not in checkpoint:
        raise UsageError(
            f'{filename} holds weights but no training state to resume. To start from them, '
            f'use --cfg-options load_from=FILE.'
        )
    meta, saved = checkpoint['meta'], native.header_of(checkpoint)
    meta.pop('config', None)  # mmengine would run this entry as Python
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    if isinstance(runner.train_loop, EpochBasedTrainLoop):
        meta['iter'] = _iteration_in_epochs(runner, meta['epoch'], saved, filename)
    elif meta['iter'] > runner.max_iters:
        raise UsageError(
            f'{filename} is from iteration {meta["iter"]}, past the {runner.max_iters} asked '
            f'for. Ask for more, or start a new run.'
        )
    # mmengine compares these as pickles, which differ for equal values. Our hook compares them.
    meta['dataset_meta'] = getattr(runner.train_dataloader.dataset, 'metainfo', None)
    _follow_optimizer(runner, checkpoint['optimizer']['param_groups'], filename)
    _state_changes(runner, saved)


def _iteration_in_epochs(runner: Runner, epoch: int, saved: dict[str, Any], filename: str) -> int:
    """With another batch or number of ranks, epochs have another length."""
    images = saved.get('images_into_epoch', 0)
    if (begun := epoch + bool(images)) > runner.max_epochs:
        raise UsageError(
            f'{filename} is from epoch {begun}, past the {runner.max_epochs} epochs '
            f'asked for. Ask for more, or start a new run.'
        )
    length = len(runner.train_dataloader)
    if not isinstance(runner.train_loop, HPMTrainLoop):  # mmengine's can only start an epoch
        return epoch * length
    batches = images // total_batch_of(runner) * runner.optim_wrapper._accumulative_counts
    return epoch * length + min(batches, length)


def _follow_optimizer(runner: Runner, saved_groups: list[dict[str, Any]], filename: str) -> None:
    groups = runner.optim_wrapper.optimizer.param_groups
    if len(groups) != len(saved_groups):
        raise UsageError(
            f'{filename} was trained with other parameter groups. To resume it, set '
            f'layer_decay, no_decay and the frozen layers as they were.'
        )
    for saved, current in zip(saved_groups, groups, strict=True):
        # The rate is the scheduler's business.
        saved.update({key: current[key] for key in current.keys() - {'params', 'lr'}})


def _state_changes(runner: Runner, saved: dict[str, Any]) -> None:
    batch, num_images = total_batch_of(runner), len(runner.train_dataloader.dataset)
    if saved.get('total_batch', batch) != batch:
        rate = 'follows it' if (runner.auto_scale_lr or {}).get('enable') else "is the config's"
        runner.logger.warning(
            f'The total batch changes from {saved["total_batch"]} to {batch}, and the rate {rate}. '
            f'It is train_dataloader.batch_size x optim_wrapper.accumulative_counts x processes, '
            f'of which there were {saved["num_processes"]} and are {runner.world_size}.'
        )
    if saved.get('num_images', num_images) != num_images:
        runner.logger.warning(
            f'The run had {saved["num_images"]:,} training images and now has {num_images:,}, so '
            f'their order changes.'
        )
