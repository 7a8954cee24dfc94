_base_ = 'runtime.py'

custom_imports = dict(imports=['hpm_mm.transfer'])
default_hooks = dict(
    checks=dict(type='TransferChecksHook', same_normalization=True),
    buffers=dict(type='BroadcastBuffersHook'),
    results=dict(type='ResultsHook', num_pictures=8),
)
del _base_.default_hooks.panel

val_cfg = dict()
test_cfg = dict()
