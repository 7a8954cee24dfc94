"""Pictures of what the model has learned."""

from pathlib import Path

import numpy as np
from mmengine.runner import Runner
from mmpretrain.registry import HOOKS

from hpm_mm.compat.opencv_paths import writing_pictures_into
from hpm_mm.datasets.listing import PANEL_NAME
from hpm_mm.engine.hooks.paced import WatchingHook
from hpm_mm.engine.loop import model_of
from hpm_mm.engine.watched import Watched
from hpm_mm.models.inspection import inspect_images
from hpm_mm.visualization import draw_panel


@HOOKS.register_module()
class PanelHook(WatchingHook):
    """Draws the same `num_images` each time, for the visualizer and the work dir."""

    looks_at_start = False

    def __init__(self, num_images: int = 6, max_time_share: float = 0.004) -> None:
        super().__init__(num_images, max_time_share)

    def watch(self, runner: Runner, step: int, watched: Watched) -> None:
        samples = inspect_images(model_of(runner), watched.pixels)
        panel = draw_panel(samples, 'held out' if watched.is_held_out else 'training images')
        panel.save(Path(runner.work_dir, PANEL_NAME), compress_level=1)
        with writing_pictures_into(runner.work_dir):
            runner.visualizer.add_image(PANEL_NAME, np.asarray(panel), step)  # MLflow needs .png
