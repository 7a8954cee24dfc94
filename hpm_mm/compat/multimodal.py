"""`import mmpretrain.models` raises TypeError beside pycocotools and transformers 4.56 or later.

With both installed, mmpretrain 1.2.0 imports its multimodal models, and these need helpers that
transformers has since moved. No other model is affected. This can go when mmpretrain follows.
"""

import mmpretrain
from mmengine.utils import digit_version
from mmpretrain.utils import dependency


def disable_broken_multimodal() -> None:
    is_affected = digit_version(mmpretrain.__version__) <= digit_version('1.2.0')
    if is_affected and dependency.satisfy_requirement('transformers>=4.56.0'):
        dependency.WITH_MULTIMODAL = False
