"""The settings that all runs of a comparison share."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

import torch

from hpm_mm.checkpoints.work_dir import atomically
from hpm_mm.datasets import HPMClassFolders
from hpm_mm.errors import UsageError

PLAN_NAME = 'plan.json'
MAX_SIDE, SIDE_STEP = 224, 16
MAX_EPOCHS, CPU_SAMPLES = 200, 100_000
MAX_SCORED_IMAGES = 60_000


@dataclass
class Plan:
    """None leaves the choice to `complete`, or else to `hpm pretrain`."""

    data: str
    model: str | None
    img_size: Any
    patch_size: int | None
    epochs: Any
    batch_size: int | None
    max_images: int | None
    cfg_options: dict[str, Any]

    def complete(self, images: HPMClassFolders) -> None:
        """A comparison is many runs, so it is smaller by default than one `hpm pretrain`."""
        if self.img_size is None:
            self.img_size = self.cfg_options.get('model.backbone.img_size') or _own_size(images)
        if self.epochs is None:
            affordable = math.inf if torch.cuda.is_available() else CPU_SAMPLES // len(images)
            self.epochs = max(min(affordable, MAX_EPOCHS), 1)
        if self.max_images is None:
            self.max_images = MAX_SCORED_IMAGES

    def save(self, work_dir: Path) -> None:
        with atomically(work_dir / PLAN_NAME) as draft:
            draft.write_text(self._as_json())

    def as_saved_in(self, work_dir: Path) -> 'Plan':
        """Runs with other settings would not compare, so what is given must be as it was."""
        saved = json.loads((work_dir / PLAN_NAME).read_bytes())
        for name, asked in json.loads(self._as_json()).items():
            if asked not in (None, {}, saved[name]):
                raise UsageError(
                    f'The comparison in {work_dir} has {name} {saved[name]}, so it cannot resume '
                    f'with {asked}. Ask for the same, or choose another --work-dir.'
                )
        return Plan(**saved)

    def _as_json(self) -> str:
        return json.dumps(asdict(self), indent=2, default=str) + '\n'


def _own_size(images: HPMClassFolders) -> int:
    """The usual short side, up to 224: enlarging small images would only cost time."""
    side = int(median(map(min, images.some_sizes() or [(MAX_SIDE, MAX_SIDE)])))
    return min(max(side // SIDE_STEP, 1) * SIDE_STEP, MAX_SIDE)
