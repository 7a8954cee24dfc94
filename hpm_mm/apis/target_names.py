"""Between the word after `--target` and a config's `model.target_generator`."""

from typing import Any

from hpm_mm.errors import UsageError
from hpm_mm.models.timm_vit import absolute_if_local

PAPER_TARGETS = {'dino': 'vit_base_patch16_224.dino', 'clip': 'vit_base_patch16_clip_224.openai'}


def config_for_target(name: str) -> dict[str, Any] | None:
    if not name:
        raise UsageError('--target is empty. Give pixels, ema, dino, clip or a model of timm.')
    if name.lower() in ('pixel', 'pixels'):
        return None
    if name.lower() == 'ema':
        return dict(type='EMATarget')
    return dict(type='TimmTarget', model=PAPER_TARGETS.get(name.lower()) or absolute_if_local(name))


def name_of_target(config: dict[str, Any] | None) -> str:
    if not config:
        return 'pixels'
    if not isinstance(config, dict):
        return str(config)
    kind = config.get('type', '')
    return 'ema' if kind == 'EMATarget' else str(config.get('model', kind)).removeprefix('timm/')
