"""mmpretrain 1.2 imports all of mmdet's models, where it can, for one ResNet layer.

On mmcv-lite that import used to fail, and it succeeds only with our stand-in ops. It would add a
second to the start of every command. This can go when mmpretrain imports that layer on use.
"""

import importlib
import sys
from typing import Any

from hpm_mm.compat.missing_ops import has_compiled_ops


def import_mmpretrain_without_mmdet() -> None:
    modules: dict[str, Any] = sys.modules
    if 'mmdet' in modules or has_compiled_ops():
        return
    modules['mmdet'] = None  # importing it now raises ImportError, which mmpretrain expects
    try:
        importlib.import_module('mmpretrain.models')
    finally:
        del modules['mmdet']
