"""mmpretrain 1.2 imports all of mmdet's models, where it can, for one ResNet layer.

On mmcv-lite that import used to fail, and it succeeds only with our stand-in ops. It would add a
second to the start of every command. This can go when mmpretrain imports that layer on use.
"""

import importlib
import sys
from typing import Any

from mmengine.utils.dl_utils import mmcv_full_available


def import_mmpretrain_without_mmdet() -> None:
    modules: dict[str, Any] = sys.modules
    if 'mmdet' in modules or mmcv_full_available():
        return
    modules['mmdet'] = None  # importing it now raises ImportError, which mmpretrain expects
    try:
        importlib.import_module('mmpretrain.models')
    finally:
        del modules['mmdet']
