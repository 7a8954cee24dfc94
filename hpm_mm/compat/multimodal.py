"""`import mmpretrain.models` raises TypeError beside pycocotools and transformers 4.56 or later.

With both installed, mmpretrain 1.2.0 imports its multimodal models, and these need helpers that
transformers has since moved. The onedl fork, 1.3.6, does so from transformers 5 on. No other model
is affected. This can go when they follow.
"""

import mmpretrain
from mmengine.utils import digit_version
from mmpretrain.utils import dependency


def disable_broken_multimodal() -> None:
    is_fork = digit_version(mmpretrain.__version__) > digit_version('1.2.0')
    if dependency.satisfy_requirement(f'transformers>={"5.0.0" if is_fork else "4.56.0"}'):
        dependency.WITH_MULTIMODAL = False
