"""mmengine 0.10 leaves a loader's persistent workers running when training ends.

The garbage collector may then close their queues first, and PyTorch waits 5 seconds for each
worker in vain. This can go when a runner ends its loaders.
"""

from mmengine.runner import Runner


def end_workers(runner: Runner) -> None:
    for loop in (runner._train_loop, runner._val_loop):
        loader = getattr(loop, 'dataloader', None)
        if loader is not None and getattr(loader, '_iterator', None) is not None:
            loader._iterator._shutdown_workers()
            loader._iterator = None
