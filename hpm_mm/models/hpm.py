"""Hard Patches Mining: teacher -> mask -> student -> losses.

B batch, N patches, V visible, M masked, D width. `images` are normalised floats.
"""

import math
from typing import Any

import torch
from mmpretrain.models import BaseSelfSupervisor
from mmpretrain.registry import MODELS
from torch import Tensor

from hpm_mm.checkpoints import read_pretrained
from hpm_mm.errors import UsageError
from hpm_mm.models.masking import Mask, masking_config
from hpm_mm.models.patches import take
from hpm_mm.models.targets import EMATarget, FeatureTarget, build_target, target_settings
from hpm_mm.models.teacher import Teacher
from hpm_mm.models.warm_start import WarmStart, load_start

PartConfig = dict[str, Any]

PART_TYPES = {
    'backbone': 'HPMViT',
    'neck': 'HPMPretrainDecoder',
    'head': 'HPMPretrainHead',
    'masking': 'HardPatchMasking',
    'data_preprocessor': 'HPMDataPreprocessor',
}


@MODELS.register_module()
class HPM(BaseSelfSupervisor):
    """A masked autoencoder that learns which patches are hard, and masks those.

    With `head.pred_loss=None` and `masking.learned=False` it is plain MAE.
    """

    is_init: bool
    PARTS: tuple[str, ...] = tuple(PART_TYPES)

    def __init__(
        self,
        backbone: PartConfig,
        neck: PartConfig | None = None,
        head: PartConfig | None = None,
        masking: PartConfig | None = None,
        target_generator: PartConfig | None = None,
        data_preprocessor: PartConfig | None = None,
        init_cfg: PartConfig | None = None,
        warm_start: PartConfig | None = None,
    ) -> None:
        super().__init__(
            backbone=build_part('backbone', backbone),
            data_preprocessor=build_part('data_preprocessor', data_preprocessor),
        )
        self.pretrained = init_cfg  # kept from the parent, whose loading checks nothing
        self.target_generator = build_target(
            target_generator, self.backbone, self.data_preprocessor
        )
        self.head = build_part('head', head)
        if isinstance(self.target_generator, FeatureTarget):
            self.head.compare_directions()
        self.masking = build_part('masking', masking_config(masking or {}))
        self.masking.num_masked(math.prod(self.backbone.grid))  # refuses an impossible mask now
        if self.masking.learned and self.head.pred_loss is None:
            raise UsageError(
                'Learned masks need a prediction loss. Set model.head.pred_loss, or '
                'model.masking.learned=False for plain MAE.'
            )
        self.neck = build_part(
            'neck',
            neck,
            in_dims=self.backbone.embed_dims,
            out_dims=self.target_generator.out_dims,
            grid=self.backbone.grid,
            with_predictor=self.head.pred_loss is not None,
        )
        self.teacher_is_target = isinstance(self.target_generator, EMATarget)
        needs_teacher = self.masking.learned or self.teacher_is_target
        self.teacher = Teacher(self.backbone, self.neck) if needs_teacher else None
        self.warm_start = WarmStart(self, **warm_start or {})
        self.progress = 0.0  # from 0 to 1 over a run; HPMEMAHook sets it

    def loss(
        self, images: Tensor, data_samples: object = None, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The losses of one step. A `mask` (B, N), True = masked, replaces the drawn one."""
        target, teacher_tokens = self.make_target(images)
        if mask is None:
            split = self.draw_mask(images, self.progress, teacher_tokens)
        else:
            split = Mask.from_boolean(mask.to(images.device), (len(target), target.shape[1]))
        reconstruction, scores = self.decode(images, split)
        return self.head.loss(reconstruction, scores, take(target, split.masked))

    def make_target(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The target (B, N, ·), and if it took the teacher's pass, that pass's tokens for reuse."""
        if self.teacher is not None and self.teacher_is_target:
            tokens = self.teacher.backbone(images)[-1].detach()
            return tokens[:, 1:], tokens
        return self.target_generator(images), None

    def draw_mask(self, images: Tensor, progress: float, tokens: Tensor | None = None) -> Mask:
        """The curriculum's mask. The teacher runs only once a hard patch is due."""
        grid = self.backbone.grid_of(images)
        num_hard = self.num_hard(math.prod(grid), progress)
        if num_hard and self.masking.learned:
            difficulty = self.predict_difficulty(images, tokens).flatten(1)
        else:
            difficulty = images.new_zeros(len(images), math.prod(grid), dtype=torch.float32)
        return self.masking(self.masking.score(images, grid, difficulty), num_hard)

    def num_hard(self, num_patches: int, progress: float) -> int:
        return 0 if self.warm_start.is_on else self.masking.num_hard(num_patches, progress)

    def decode(self, images: Tensor, mask: Mask) -> tuple[Tensor, Tensor | None]:
        """The student's reconstruction (B, M, ·) and scores (B, M) of the masked patches."""
        tokens = self.backbone(images, mask.visible)[-1]
        return self.neck(tokens, self.backbone.grid_of(images), mask)

    @torch.no_grad()
    def predict_difficulty(self, images: Tensor, tokens: Tensor | None = None) -> Tensor:
        """Scores (B, rows, columns), higher = harder: the teacher's, or else the student's.

        `tokens` are that one's encoding of `images`, if it is already at hand.
        """
        if self.neck.predictor is None:
            raise UsageError('This model is a plain MAE: it has no loss predictor.')
        scorer = self.teacher or self
        grid = self.backbone.grid_of(images)
        tokens = scorer.backbone(images)[-1] if tokens is None else tokens
        return scorer.neck.score(tokens, grid).float().unflatten(1, grid)

    @property
    def settings(self) -> dict[str, PartConfig]:
        """Plain arguments, without type names, that build this model again."""
        settings = {part: getattr(self, part).settings for part in self.PARTS}
        if 'neck' in settings and (target := target_settings(self.target_generator)):
            settings['target_generator'] = target
        return settings

    def init_weights(self) -> None:
        """Apply the `init_cfg`s. The teacher starts as the student that they give."""
        if not self.is_init:
            super().init_weights()
            if self.pretrained:
                load_start(self, read_pretrained(self.pretrained))
            if self.teacher is not None:
                self.teacher.follow(self, momentum=0)

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        if self.teacher is not None:
            self.teacher.complete(state_dict, prefix)
        if all(prefix + name in state_dict for name in self.state_dict()):
            self.is_init = True  # or a runner would go back to the `init_cfg`s
        super()._load_from_state_dict(state_dict, prefix, *args)


def build_part(part: str, config: PartConfig | None, **derived: object) -> Any:
    return MODELS.build({'type': PART_TYPES[part], **(config or {}), **derived})
