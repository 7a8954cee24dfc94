"""From a checkpoint to a model."""

import os
from typing import Any

from mmengine.config import Config

from hpm_mm.checkpoints import load_weights, native, read_checkpoint
from hpm_mm.errors import UsageError, config_mistakes, did_you_mean
from hpm_mm.models.hpm import HPM, PART_TYPES

# A registry imports and calls whatever these name, so a file must never supply them.
_CODE_KEYS = ('type', '_scope_', 'init_cfg')


def load_model(checkpoint: str | os.PathLike[str], **overrides: dict[str, Any]) -> HPM:
    """The model in a checkpoint: float32, on the CPU, in eval mode.

    Args:
        checkpoint: One of our files, one of the HPM authors', or a work dir.
        overrides: Settings that leave the tensors as they are, by part: `head=dict(norm_pix=True)`.
    """
    for part in overrides.keys() - PART_TYPES.keys():
        raise UsageError(f'The model has no part {part}.{did_you_mean(part, PART_TYPES)}')
    contents = read_checkpoint(checkpoint)
    native.require_pretraining(contents, checkpoint)
    settings = native.settings_of(contents)
    parts = Config(
        {
            part: {key: value for key, value in settings[part].items() if key not in _CODE_KEYS}
            for part in PART_TYPES
        }
    )
    with config_mistakes():
        parts.merge_from_dict(overrides)
        model = HPM(**parts.to_dict())
    load_weights(model, contents['state_dict'])
    model.is_init = True  # a runner must not reset the loaded teacher
    return model.eval()
