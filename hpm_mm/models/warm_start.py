"""Continuing from weights that lack the loss predictor, or both decoders."""

import logging
from typing import Any

import torch
from mmengine.logging import print_log
from torch import Tensor, nn

from hpm_mm.checkpoints import load_weights, native
from hpm_mm.checkpoints.pretrained import Pretrained
from hpm_mm.errors import UsageError
from hpm_mm.models.targets import describe_target, require_same_target

NEW_PARTS = ('neck.predictor', 'neck')
# Skill is the share of a blind guess's loss that the predictor saves. This much is a relative
# loss of 0.65, or about 3 pairs of patches in 5 ranked right.
MIN_SKILL = 0.06
SKILL_MEMORY = 0.95


class WarmStart:
    """Keeps a `new` part from harming the loaded weights, and from picking masks too early.

    For the first `steps` optimiser steps, its gradient does not reach them. Until then, and until
    the predictor has shown some skill, masks are random and the teacher is the student.
    `HPMEMAHook` sets `step` and reports the skill.
    """

    def __init__(self, model: nn.Module, new: str | None = None, steps: int = 0) -> None:
        parts = dict(model.named_modules())
        if new not in (None, *(name for name in NEW_PARTS if name in parts)):
            raise UsageError(
                f"warm_start.new must be None, 'neck', or in a model that has one, "
                f"'neck.predictor'; not {new!r}."
            )
        if not isinstance(steps, int) or steps < 0:
            raise UsageError(f'warm_start.steps must be a whole number from 0, not {steps!r}.')
        self.new, self.steps = new, steps
        self.step, self.skill = 0, 0.0 if new else 1.0
        if new:
            parts[new].register_forward_pre_hook(self._shield_loaded_weights)

    @property
    def is_on(self) -> bool:
        return self.step < self.steps or self.skill < MIN_SKILL

    def observe(self, skill: float) -> None:
        self.skill = SKILL_MEMORY * self.skill + (1 - SKILL_MEMORY) * skill

    def rest_after(self, step: int) -> dict[str, Any] | None:
        """What a checkpoint keeps of a warm start that is not over."""
        if step >= self.steps and self.skill >= MIN_SKILL:
            return None
        return dict(new=self.new, steps=max(self.steps - step, 0), skill=self.skill)

    def _shield_loaded_weights(self, part: nn.Module, inputs: tuple[Any, ...]) -> Any:
        if self.step >= self.steps:
            return None
        tokens, *rest = inputs
        # A gradient of zero, because DDP waits for every parameter's.
        return torch.lerp(tokens.detach(), tokens, 0.0), *rest


def load_start(model: Any, start: Pretrained) -> None:
    """Load the student from `start`, but for its new part. The caller sets the teacher."""
    own: dict[str, Tensor] = model.state_dict()
    weights, new = model.backbone.adopt(start), model.warm_start.new
    has_same_target = describe_target(start.settings) == describe_target(model.settings)
    has_same_depth = native.predictor_depth(start.settings) == native.predictor_depth(
        model.settings
    )
    if new == start.unfinished and has_same_target and has_same_depth:
        new = None  # the file has it, and its first steps go on
    spare = ('teacher.', *(['neck.predictor.'] if model.neck.predictor is None else []))
    kept = (*spare, *([f'{new}.'] if new else []))
    weights = {key: value for key, value in weights.items() if not key.startswith(kept)}
    fresh = {key: value for key, value in own.items() if key.startswith(kept)}

    for part in reversed(NEW_PARTS):
        if native.part_of(own, part) and not native.part_of(weights | fresh, part):
            raise UsageError(
                f'The checkpoint does not fit the model: all of {part} is missing from it. To '
                f"train that anew, use `hpm pretrain --init`, or set model.warm_start.new='{part}'."
            )
    if new != 'neck':
        require_same_target(start.settings, model.settings)
        _require_same_heads(start, model.neck.settings['num_heads'])
    load_weights(model, weights | fresh)
    if new == 'neck.predictor':
        # Blocks that can reconstruct learn to rank in tens of steps, and random ones in hundreds.
        neck = model.neck
        for block, source in zip(neck.predictor.layers, neck.reconstructor.layers, strict=False):
            block.load_state_dict(source.state_dict())

    used, saved = model.data_preprocessor.settings, start.settings['data_preprocessor']
    if used != saved and 'normalization' not in start.assumed:
        message = f'The run normalises its input with {used}, but the checkpoint with {saved}.'
        print_log(message, 'current', logging.WARNING)
    model.backbone.origin = (
        f'Loaded {len(weights)} tensors from {start.lineage[-1]["name"]}'
        f'{start.resizing_to(model.backbone.grid)}. New: {new or "nothing"}.'
    )
    print_log(model.backbone.origin, 'current')


def _require_same_heads(start: Pretrained, num_heads: int) -> None:
    saved = start.settings.get('neck', {}).get('num_heads')
    if saved not in (None, num_heads) and 'heads' not in start.assumed:
        raise UsageError(
            f'The checkpoint does not fit the model: model.neck.num_heads is {saved} in the file '
            f'and {num_heads} in the config.'
        )
