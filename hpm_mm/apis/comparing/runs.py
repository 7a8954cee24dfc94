"""One variant with one seed: trained by `pretrain`, scored, and never done twice."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmpretrain.registry import MODELS

from hpm_mm.apis.comparing.plan import Plan
from hpm_mm.apis.comparing.scoring import score_encoder
from hpm_mm.apis.comparing.variants import VARIANTS
from hpm_mm.apis.configs import load_config
from hpm_mm.apis.loading import load_encoder
from hpm_mm.apis.pretraining import CONFIG_NAME, pretrain
from hpm_mm.apis.request import total_batch
from hpm_mm.checkpoints import latest_checkpoint
from hpm_mm.checkpoints.work_dir import atomically
from hpm_mm.datasets import HPMClassFolders
from hpm_mm.engine.features import BankAndQueries
from hpm_mm.engine.history import read_history
from hpm_mm.models import HPM
from hpm_mm.models.backbone import as_sides

RESULT_NAME = 'result.json'

Result = dict[str, float]  # knn, probe, epochs, seconds


def folder_name(name: str, seed: int) -> str:
    return f'{name}/seed-{seed}'


@dataclass
class Runs:
    plan: Plan
    work_dir: Path
    images: HPMClassFolders
    gpus: int | None

    def is_done(self, name: str, seed: int) -> bool:
        return (self._folder(name, seed) / RESULT_NAME).exists()

    def results(self, name: str) -> list[Result]:
        """Of the seeds that are done, from seed 0 on."""
        seeds = takewhile(lambda seed: self.is_done(name, seed), count())
        return [json.loads((self._folder(name, seed) / RESULT_NAME).read_bytes()) for seed in seeds]

    def finish(self, name: str, seed: int) -> None:
        folder = self._folder(name, seed)
        if name == 'untrained':
            model, epochs, seconds = self._untrained(seed), 0, 0.0
        else:
            epochs = self._train(name, seed)
            model = load_encoder(folder)
            seconds = max(read_history(folder)['training_seconds'].values())
        scores = score_encoder(model, self.labelled, self.first_config.optim_wrapper.precision)
        folder.mkdir(parents=True, exist_ok=True)
        with atomically(folder / RESULT_NAME) as draft:
            draft.write_text(json.dumps(dict(scores, epochs=epochs, seconds=seconds)))

    @cached_property
    def first_config(self) -> Config:
        return load_config(self._folder('hpm', 0) / CONFIG_NAME)

    @cached_property
    def labelled(self) -> BankAndQueries:
        size = as_sides(self.first_config.model.backbone.img_size)
        return BankAndQueries(self.plan.data, size, self.plan.max_images)

    def _folder(self, name: str, seed: int) -> Path:
        return self.work_dir / folder_name(name, seed)

    def _untrained(self, seed: int) -> HPM:
        torch.manual_seed(seed)
        with DefaultScope.overwrite_default_scope(self.first_config.default_scope):
            return MODELS.build(self.first_config.model)

    def _train(self, name: str, seed: int) -> int:
        plan, variant, folder = self.plan, VARIANTS[name], self._folder(name, seed)
        epochs = plan.epochs
        if name == 'mae-same-time':
            # By the first seed's times, so that all seeds have one recipe.
            hpm, mae = (self.results(each)[0]['seconds'] for each in ('hpm', 'mae'))
            epochs = max(math.ceil(epochs * hpm / mae), epochs)
        # Left to `pretrain`, the batch and the held-out images would follow each run's length.
        is_first = (name, seed) == ('hpm', 0)
        held_out = {'train_dataloader.dataset.held_out_dir': str(self.images.folder('val'))}
        pretrain(
            self.images.folder('train'),
            model=plan.model,
            img_size=plan.img_size,
            patch_size=plan.patch_size,
            fast=variant.fast,
            epochs=epochs,
            batch_size=plan.batch_size if is_first else total_batch(self.first_config),
            gpus=self.gpus,
            seed=seed,
            work_dir=folder,
            resume=latest_checkpoint(folder) is not None,
            cfg_options={**held_out, **plan.cfg_options, **variant.cfg_options},
        )
        return epochs
