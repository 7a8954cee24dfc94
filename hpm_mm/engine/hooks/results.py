"""What an evaluation leaves in the work dir: its numbers, and a few pictures."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import pseudo_collate
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from hpm_mm.datasets.images import read_image
from hpm_mm.datasets.listing import panel_name
from hpm_mm.engine.backups import write_keeping_older
from hpm_mm.engine.loop import model_of
from hpm_mm.visualization import draw_prediction

METRICS_NAME = 'metrics.json'
PICTURE_DIR = 'predictions'


def write_metrics(work_dir: Path, metrics: dict[str, float]) -> None:
    numbers = {name: float(value) for name, value in metrics.items() if np.ndim(value) == 0}
    write_keeping_older(work_dir / METRICS_NAME, json.dumps(numbers, indent=2) + '\n')


@HOOKS.register_module()
class ResultsHook(Hook):
    """After a test, or a run's last validation: `metrics.json`, and labels beside predictions.

    Args:
        picture_dir: By default, `predictions` in the work dir.
    """

    def __init__(self, num_pictures: int = 8, picture_dir: str | None = None) -> None:
        self.num_pictures, self.picture_dir = num_pictures, picture_dir
        self.is_training = self.has_results = False

    def before_train(self, runner: Runner) -> None:
        self.is_training = True

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        if not self.is_training or runner.iter >= runner.max_iters:
            self._save(runner, metrics, runner.val_dataloader.dataset)
            self.has_results = True

    def after_train(self, runner: Runner) -> None:
        self.is_training = False
        # A run that was stopped in its last validation resumes with no step left.
        if runner.val_loop is not None and not self.has_results:
            runner.val_loop.run()

    def after_test_epoch(self, runner: Runner, metrics: dict[str, float]) -> None:
        self._save(runner, metrics, runner.test_dataloader.dataset)

    @master_only
    @torch.no_grad()
    def _save(self, runner: Runner, metrics: dict[str, float], dataset: Any) -> None:
        write_metrics(Path(runner.work_dir), metrics)
        runner.logger.info(f'The metrics are in {Path(runner.work_dir, METRICS_NAME)}.')
        folder = Path(self.picture_dir or Path(runner.work_dir, PICTURE_DIR))
        count = min(max(self.num_pictures, 0), len(dataset))
        for index in np.linspace(0, len(dataset) - 1, count, dtype=int).tolist():
            [sample] = model_of(runner).test_step(pseudo_collate([dataset[index]]))
            picture = draw_prediction(
                read_image(sample.img_path), sample.cpu(), dataset.metainfo.get('classes')
            )
            folder.mkdir(parents=True, exist_ok=True)
            picture.save(folder / panel_name(f'{index}-{Path(sample.img_path).stem}'))
