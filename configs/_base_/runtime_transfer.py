_base_ = 'runtime.py'

custom_imports = dict(imports=['hpm_mm.transfer'])
default_hooks = dict(
    checks=dict(type='TransferChecksHook', same_normalization=True),
    buffers=dict(type='BroadcastBuffersHook'),
    results=dict(type='ResultsHook', num_pictures=8),
)
# These watch pre-training.
del _base_.default_hooks.monitor, _base_.default_hooks.knn
del _base_.default_hooks.panel, _base_.default_hooks.curves

val_cfg = dict()
test_cfg = dict()
