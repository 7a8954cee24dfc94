"""What is compared. Each variant is `hpm pretrain` with these arguments on top of the user's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

RANDOM_MASKS = {'model.masking.learned': False}
PLAIN_MAE = {**RANDOM_MASKS, 'model.head.pred_loss': None}


@dataclass(frozen=True)
class Variant:
    label: str
    cfg_options: Mapping[str, Any] = field(default_factory=dict)
    fast: bool = False


# By the name of each one's folder, in the order of the table.
VARIANTS = {
    'untrained': Variant('No pre-training'),
    'mae': Variant('MAE, same epochs', PLAIN_MAE),
    'mae-same-time': Variant('MAE, same time', PLAIN_MAE),
    'random-masks': Variant('Prediction loss, random masks', RANDOM_MASKS),
    'variance': Variant(
        'Variance in place of the teacher', {'model.masking.type': 'VarianceMasking'}
    ),
    'fast': Variant('HPM, fast recipe', fast=True),
    'hpm': Variant('HPM'),
}
# The others take their batch from HPM's run, and 'mae-same-time' its length from the first two.
RUN_ORDER = ('hpm', 'mae', *(name for name in VARIANTS if name not in ('hpm', 'mae')))
OWN_KEYS = {
    'model.neck.predictor_layers',
    'randomness.seed',
    'train_cfg.max_epochs',
    'work_dir',
    *(key for variant in VARIANTS.values() for key in variant.cfg_options),
}
