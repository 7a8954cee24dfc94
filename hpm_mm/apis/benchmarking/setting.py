"""What all contenders of a benchmark have in common."""

import math
from dataclasses import dataclass

import torch

from hpm_mm.apis import fitting
from hpm_mm.models.backbone import as_sides, resolve_arch


@dataclass(frozen=True)
class Setting:
    device: torch.device
    precision: str
    model: str
    img_size: int | tuple[int, int]
    batch_size: int
    steps_per_turn: int
    compile_blocks: bool
    folder: str  # for files that nobody keeps

    @property
    def backbone(self) -> dict[str, object]:
        return dict(arch=self.arch, img_size=self.img_size, patch_size=self.patch_size)

    @property
    def arch(self) -> dict[str, int]:
        return resolve_arch(self.model)

    @property
    def decoders(self) -> dict[str, int]:
        return fitting.choose_decoders(self.arch['embed_dims'])

    @property
    def patch_size(self) -> int:
        return fitting.choose_patch_size(min(as_sides(self.img_size)))

    @property
    def num_patches(self) -> int:
        return math.prod(side // self.patch_size for side in as_sides(self.img_size))
