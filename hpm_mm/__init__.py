"""Hard Patches Mining for OpenMMLab. Importing this registers all that pre-training needs."""

import gc

# The imports make many objects and little garbage. Looking for some takes a fifth of their time.
_was_collecting = gc.isenabled()
gc.disable()
try:
    # The repairs come first: without them, mmpretrain's models may not import.
    import hpm_mm.compat  # noqa: F401

    # isort: split
    from hpm_mm.apis import (
        compare,
        evaluate,
        export,
        finetune,
        knn,
        load_model,
        pretrain,
        publish,
        register_release,
        train,
        visualize,
    )
    from hpm_mm.apis.registering import register_zoo
    from hpm_mm.errors import UsageError
    from hpm_mm.version import __version__
finally:
    if _was_collecting:
        gc.enable()

__all__ = [
    'UsageError',
    '__version__',
    'compare',
    'evaluate',
    'export',
    'finetune',
    'knn',
    'load_model',
    'pretrain',
    'publish',
    'register_release',
    'train',
    'visualize',
]

register_zoo()
