"""Scores that answer whether a run is working. Its training loss cannot: masks grow harder."""

import os

from mmengine.runner import Runner
from mmpretrain.registry import HOOKS

from hpm_mm.engine.features import BankAndQueries
from hpm_mm.engine.history import report
from hpm_mm.engine.hooks.paced import PacedHook, WatchingHook
from hpm_mm.engine.knn import HEADLINE, knn_accuracies
from hpm_mm.engine.loop import batch_size_of, model_of
from hpm_mm.engine.watched import Watched
from hpm_mm.errors import require_count
from hpm_mm.models.inspection import score_images


@HOOKS.register_module()
class MonitorHook(WatchingHook):
    """Reconstruction loss and the teacher's ranking, on fixed images under fixed random masks."""

    def __init__(self, num_images: int = 256, max_time_share: float = 0.012) -> None:
        super().__init__(num_images, max_time_share)

    def watch(self, runner: Runner, step: int, watched: Watched) -> None:
        scores = score_images(model_of(runner), watched.pixels, batch_size_of(runner))
        group = 'held_out' if watched.is_held_out else 'training_images'
        report(runner, step, {f'{group}/{name}': value for name, value in scores.items()})


@HOOKS.register_module()
class KNNHook(PacedHook):
    """The accuracy that `hpm knn` reports, if there is a `data_root`.

    Args:
        max_images: Of a larger set, a fixed sample of this size is used: four fifths for the bank.
    """

    def __init__(
        self, data_root: str | None = None, max_images: int = 50_000, max_time_share: float = 0.008
    ) -> None:
        super().__init__(max_time_share)
        require_count('max_images', max_images)
        self.data_root, self.max_images, self.is_on = data_root, max_images, data_root is not None

    def before_train(self, runner: Runner) -> None:
        if self.data_root is not None:  # wrong data fails now, and not days later
            size = model_of(runner).backbone.img_size
            self.data = BankAndQueries(os.fspath(self.data_root), size, self.max_images)
        super().before_train(runner)

    def look(self, runner: Runner, step: int) -> None:
        model, workers = model_of(runner), runner.train_dataloader.num_workers
        accuracies, skipped = knn_accuracies(
            model, self.data, workers, lambda: runner.optim_wrapper.optim_context(model)
        )
        runner.call_hook('after_files_skipped', problems=skipped)
        report(runner, step, {HEADLINE: accuracies[HEADLINE]})
