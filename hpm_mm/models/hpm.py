"""Hard Patches Mining: teacher -> mask -> student -> losses.

After each optimiser step, `HPMEMAHook` moves the teacher towards the student, and `progress`
from 0 towards 1. B batch, N patches, V visible, M masked, D width. `images` are normalised floats.
"""

import math

import torch
from mmpretrain.registry import MODELS
from torch import Tensor

from hpm_mm.errors import UsageError
from hpm_mm.models.masking import Mask
from hpm_mm.models.parts import HPMParts
from hpm_mm.models.patches import take


@MODELS.register_module()
class HPM(HPMParts):
    """A masked autoencoder that learns which patches are hard, and masks those.

    With `head.pred_loss=None` and `masking.learned=False` it is plain MAE.
    """

    def loss(
        self, images: Tensor, data_samples: object = None, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The losses of one step. A `mask` (B, N), True = masked, replaces the drawn one."""
        target, teacher_tokens = self.make_target(images)

        # The teacher scores the whole image, and its hardest patches join the mask.
        if mask is None:
            split = self.draw_mask(images, self.progress, teacher_tokens)
        else:
            split = Mask.from_boolean(mask.to(images.device), (len(target), target.shape[1]))

        # From what is left, the student guesses each masked patch, and how wrong that guess is.
        reconstruction, scores = self.decode(images, split)

        # The errors train the reconstruction, and their ranking trains the scores.
        return self.head.loss(reconstruction, scores, take(target, split.masked))

    def draw_mask(self, images: Tensor, progress: float, tokens: Tensor | None = None) -> Mask:
        """Easy to hard: random at first, and with `progress` ever more patches picked by score."""
        grid = self.backbone.grid_of(images)
        num_hard = self.num_hard(math.prod(grid), progress)
        if num_hard and self.masking.learned:
            difficulty = self.predict_difficulty(images, tokens).flatten(1)
        else:  # the teacher's pass would be wasted
            difficulty = images.new_zeros(len(images), math.prod(grid), dtype=torch.float32)
        return self.masking(self.masking.score(images, grid, difficulty), num_hard)

    def num_hard(self, num_patches: int, progress: float) -> int:
        """0 while a new predictor, on top of loaded weights, has yet to learn."""
        return 0 if self.warm_start.is_on else self.masking.num_hard(num_patches, progress)

    @torch.no_grad()
    def predict_difficulty(self, images: Tensor, tokens: Tensor | None = None) -> Tensor:
        """Scores (B, rows, columns), higher = harder: the teacher's, or else the student's.

        `tokens` are that one's encoding of `images`, if it is already at hand.
        """
        if self.neck.predictor is None:
            raise UsageError('This model is a plain MAE: it has no loss predictor.')
        scorer, grid = self.teacher or self, self.backbone.grid_of(images)
        tokens = scorer.backbone(images)[-1] if tokens is None else tokens
        return scorer.neck.score(tokens, grid).float().unflatten(1, grid)

    def decode(self, images: Tensor, mask: Mask) -> tuple[Tensor, Tensor | None]:
        """The student's reconstruction (B, M, ·) and scores (B, M) of the masked patches."""
        tokens = self.backbone(images, mask.visible)[-1]
        return self.neck(tokens, self.backbone.grid_of(images), mask)

    def make_target(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The target (B, N, ·), and if it took the teacher's pass, that pass's tokens for reuse."""
        if self.teacher is not None and self.teacher_is_target:
            tokens = self.teacher.backbone(images)[-1].detach()
            return tokens[:, 1:], tokens
        return self.target_generator(images), None
