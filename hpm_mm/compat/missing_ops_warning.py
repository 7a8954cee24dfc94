"""On mmcv-lite 2.1, importing any transformer layer advises installing compiled mmcv.

The advice is about deformable attention, which no model here uses, and that build fails on current
PyTorch. This can go when mmcv warns on use instead of on import.
"""

import warnings


def silence_missing_ops_warning() -> None:
    warnings.filterwarnings('ignore', message='Fail to import ``MultiScaleDeformableAttention``')
