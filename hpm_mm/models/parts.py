"""What an `HPM` is made of: how its parts are built, recorded and loaded."""

import math
from typing import Any

from mmpretrain.models import BaseSelfSupervisor
from mmpretrain.registry import MODELS
from torch import Tensor

from hpm_mm.checkpoints import read_pretrained
from hpm_mm.errors import UsageError
from hpm_mm.models.masking import HardPatchMasking, masking_config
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


class HPMParts(BaseSelfSupervisor):
    """Each of `PART_TYPES` takes a config, whose `type` may be left out."""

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
        if not isinstance(self.masking, HardPatchMasking):
            raise UsageError('model.masking must derive from hpm_mm.models.HardPatchMasking.')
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
