# Give the encoder with --cfg-options model.backbone.init_cfg.checkpoint=FILE.
_base_ = [
    '../../_base_/upernet_vit-base-p16.py',
    '../../_base_/ade20k.py',
    '../../_base_/runtime_transfer.py',
]
default_scope = 'mmseg'

optim_wrapper = dict(
    constructor='HPMOptimWrapperConstructor',
    precision='auto',
    # For a total batch of 16: batch_size x GPUs x accumulative_counts.
    optimizer=dict(type='AdamW', lr=1e-4, betas=(0.9, 0.999), weight_decay=0.05),
    layer_decay=0.65,
    accumulative_counts=1,
)
auto_scale_lr = dict(enable=False, base_batch_size=16)

param_scheduler = dict(type='WarmupLinearLR', warmup_iters=1500, by_epoch=False)
train_cfg = dict(type='HPMStepLoop', max_iters=160000, val_interval=16000)

default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=2000), logger=dict(log_metric_by_epoch=False)
)
log_processor = dict(by_epoch=False)
visualizer = dict(type='SegLocalVisualizer')
