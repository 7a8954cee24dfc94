"""Which patches to hide. B batch, N patches, V visible, M masked."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmpretrain.registry import MODELS
from torch import Tensor

from hpm_mm.errors import UsageError, require_flag
from hpm_mm.models.patches import Grid, patch_variance

ARGUMENTS = ('ratio', 'learned', 'hard_share', 'pick')


class Mask(NamedTuple):
    """Patch indices. Their fixed size spares the host sync of boolean indexing."""

    visible: Tensor  # (B, V)
    masked: Tensor  # (B, M); the first `num_hard` were picked by score
    num_hard: int = 0

    @classmethod
    def from_boolean(cls, mask: Tensor, shape: tuple[int, int]) -> 'Mask':
        """From a map of `shape` (B, N), True = masked. Indices come in raster order."""
        if mask.shape != shape:
            raise UsageError(f'The mask must be (batch, patches) = {shape}, not {mask.shape}.')
        mask = mask.bool()
        counts = mask.sum(dim=1).unique().tolist()
        if len(counts) > 1 or counts == [0]:
            raise UsageError(
                f'The mask must hide the same number of patches, at least one, in every image; '
                f'it hides {counts}.'
            )
        order = mask.byte().argsort(dim=1, stable=True)
        return cls(visible=order[:, : -counts[0]], masked=order[:, -counts[0] :])


@MODELS.register_module()
class HardPatchMasking:
    """The easy-to-hard curriculum: a growing share of the mask goes to the hardest patches.

    A subclass may `score` the patches in its own way, or split them in its own `__call__`.

    Args:
        ratio: The share of all patches that is masked.
        learned: Whether a teacher scores the patches. Without any scores, masks are random.
        hard_share: The share of the mask that is picked by score, at the start and at the end.
        pick: 'hardest' or 'easiest'.
    """

    def __init__(
        self,
        ratio: float = 0.75,
        learned: bool = True,
        hard_share: Sequence[float] = (0.0, 0.5),
        pick: str = 'hardest',
    ) -> None:
        if not _is_share(ratio) or ratio in (0, 1):
            raise UsageError(f'The mask ratio must be above 0 and below 1, not {ratio!r}.')
        require_flag('learned', learned)
        is_pair = isinstance(hard_share, Sequence) and len(hard_share) == 2
        if not (is_pair and all(map(_is_share, hard_share))):
            raise UsageError(
                f'hard_share must be (start, end), each from 0 to 1, not {hard_share!r}.'
            )
        if pick not in ('hardest', 'easiest'):
            raise UsageError(f"pick must be 'hardest' or 'easiest', not {pick!r}.")
        self.ratio = ratio
        self.learned = learned
        self.hard_share = tuple(hard_share)
        self.pick = pick

    @property
    def settings(self) -> dict[str, object]:
        """What a checkpoint records: a kind of masking, and never a class."""
        kinds = {HardPatchMasking: None, VarianceMasking: 'variance'}
        kind = kinds.get(type(self), 'custom')
        return {key: getattr(self, key) for key in ARGUMENTS} | (dict(kind=kind) if kind else {})

    def share_at(self, progress: float) -> float:
        start, end = self.hard_share
        has_scores = self.learned or type(self).score is not HardPatchMasking.score
        return start + (end - start) * progress if has_scores else 0.0

    def num_masked(self, num_patches: int) -> int:
        num_visible = _floor(num_patches * (1 - self.ratio))
        if not 0 < num_visible < num_patches:
            raise UsageError(
                f'A mask ratio of {self.ratio} leaves {num_visible} of {num_patches} patches '
                f'visible. Use a larger image, a smaller patch or another ratio.'
            )
        return num_patches - num_visible

    def num_hard(self, num_patches: int, progress: float) -> int:
        return _floor(self.share_at(progress) * self.num_masked(num_patches))

    def score(self, images: Tensor, grid: Grid, difficulty: Tensor) -> Tensor:
        """Scores (B, N), higher = harder. `difficulty` is the teacher's, or without one zeros."""
        return difficulty

    def __call__(self, scores: Tensor, num_hard: int) -> Mask:
        """Mask `num_hard` patches by their scores (B, N), and the rest uniformly at random."""
        hard = scores.topk(num_hard, dim=1, largest=self.pick == 'hardest').indices
        lots = torch.rand(scores.shape, device=scores.device).scatter_(1, hard, -1.0)
        order = lots.argsort(dim=1)
        num_masked = self.num_masked(scores.shape[1])
        return Mask(order[:, num_masked:], order[:, :num_masked], num_hard)


@MODELS.register_module()
class VarianceMasking(HardPatchMasking):
    """A control: the same curriculum, with each patch's variance in place of the teacher."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.learned = False

    def score(self, images: Tensor, grid: Grid, difficulty: Tensor) -> Tensor:
        return patch_variance(images, images.shape[-1] // grid[1])


@MODELS.register_module()
class AbsentMasking(HardPatchMasking):
    """Stands in for a masking from another package, when a checkpoint is loaded without it."""


def masking_config(settings: dict[str, Any]) -> dict[str, Any]:
    """From what a checkpoint records to what a config says. A config stays as it is."""
    if 'type' in settings or 'kind' not in settings:
        return settings
    name = 'VarianceMasking' if settings['kind'] == 'variance' else 'AbsentMasking'
    return dict(type=name, **{key: settings[key] for key in ARGUMENTS if key in settings})


def _is_share(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value <= 1


def _floor(value: float) -> int:
    # In floating point, 100 * (1 - 0.9) falls just short of 10.
    return math.floor(value + 1e-9)
