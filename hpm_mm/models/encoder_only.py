"""The model of a checkpoint that holds an encoder and no decoder."""

from typing import Any, NoReturn

from mmpretrain.models import BaseSelfSupervisor
from mmpretrain.registry import MODELS

from hpm_mm.errors import UsageError
from hpm_mm.models.hpm import HPM
from hpm_mm.models.parts import PartConfig, build_part


@MODELS.register_module()
class HPMEncoder(HPM):
    """An `HPM` that can only extract features."""

    PARTS = ('backbone', 'data_preprocessor')

    def __init__(self, backbone: PartConfig, data_preprocessor: PartConfig | None = None) -> None:
        BaseSelfSupervisor.__init__(
            self,
            backbone=build_part('backbone', backbone),
            data_preprocessor=build_part('data_preprocessor', data_preprocessor),
        )
        self.pretrained = self.teacher = None

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UsageError(
            'The checkpoint holds an encoder alone, with no decoder to reconstruct or to score '
            'patches. `hpm pretrain IMAGES --init CHECKPOINT` trains new decoders for it.'
        )

    loss = make_target = draw_mask = decode = predict_difficulty = _refuse
