"""Leaves a picture of what the model has learned in the work dir."""

from pathlib import Path

import numpy as np
import torch
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpretrain.registry import HOOKS

from hpm_mm.datasets import Draw
from hpm_mm.datasets.listing import PANEL_NAME
from hpm_mm.engine.loop import model_of
from hpm_mm.models.inspection import inspect_images
from hpm_mm.visualization import draw_panel


@HOOKS.register_module()
class PanelHook(Hook):
    """Draws the panel for a few training crops when the run ends, unless `num_images` is 0."""

    def __init__(self, num_images: int = 6) -> None:
        self.num_images = num_images

    @master_only
    def after_train(self, runner: Runner) -> None:
        if self.num_images <= 0:
            return
        model, dataset = model_of(runner).eval(), runner.train_dataloader.dataset
        indices = np.unique(np.linspace(0, len(dataset) - 1, self.num_images, dtype=int)).tolist()
        pixels = torch.stack([dataset[Draw(index, seed=index)]['inputs'] for index in indices])
        if model.data_preprocessor.to_rgb:
            pixels = pixels.flip(1)
        draw_panel(inspect_images(model, pixels)).save(Path(runner.work_dir, PANEL_NAME))
