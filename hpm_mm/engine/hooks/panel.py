"""Pictures of what the model has learned."""

from pathlib import Path

import numpy as np
from mmengine.dist import master_only
from mmengine.runner import Runner
from mmpretrain.registry import HOOKS

from hpm_mm.compat.opencv_paths import writing_pictures_into
from hpm_mm.datasets.listing import PANEL_NAME
from hpm_mm.engine.hooks.paced import PacedHook
from hpm_mm.engine.loop import model_of
from hpm_mm.engine.watched import Watched, watched_images
from hpm_mm.models.inspection import inspect_images
from hpm_mm.visualization import draw_panel


@HOOKS.register_module()
class PanelHook(PacedHook):
    """Draws the same `num_images` each time, for the visualizer and the work dir."""

    looks_at_start = False

    def __init__(self, num_images: int = 6, max_time_share: float = 0.004) -> None:
        super().__init__(max_time_share)
        self.num_images, self.is_on = num_images, num_images > 0
        self.watched: Watched | None = None

    @master_only
    def look(self, runner: Runner, step: int) -> None:
        self.watched = self.watched or watched_images(runner, self.num_images)
        with runner.optim_wrapper.optim_context(model := model_of(runner)):
            samples = inspect_images(model, self.watched.pixels, seed=0)
        panel = draw_panel(samples, 'held out' if self.watched.is_held_out else 'training images')
        panel.save(Path(runner.work_dir, PANEL_NAME), compress_level=1)
        with writing_pictures_into(runner.work_dir):
            runner.visualizer.add_image(PANEL_NAME, np.asarray(panel), step)  # MLflow needs .png
