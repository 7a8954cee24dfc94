# Give the encoder with --cfg-options model.backbone.init_cfg.checkpoint=FILE.
_base_ = [
    '../../_base_/mask-rcnn_vit-base-p16.py',
    '../../_base_/coco_instances.py',
    '../../_base_/runtime_transfer.py',
]
custom_imports = dict(imports=['hpm_mm.transfer.coco_metric'])
default_scope = 'mmdet'

optim_wrapper = dict(
    constructor='HPMOptimWrapperConstructor',
    precision='auto',
    # For a total batch of 16: batch_size x GPUs x accumulative_counts.
    optimizer=dict(type='AdamW', lr=1e-4, betas=(0.9, 0.999), weight_decay=0.1),
    layer_decay=0.7,
    decay_vectors=True,
    no_decay=['backbone.*.ln?.*', 'backbone.pos_embed'],
    accumulative_counts=1,
)
auto_scale_lr = dict(enable=False, base_batch_size=16)

# The warm-up and the drops are ViTDet's, scaled to 12 epochs: the authors do not state theirs.
param_scheduler = dict(
    type='WarmupStepLR', warmup_iters=120, drops=(8 / 9, 26 / 27), by_epoch=False
)
train_cfg = dict(type='HPMStepLoop', max_iters=88750, val_interval=10000)

default_hooks = dict(
    checkpoint=dict(by_epoch=False, interval=2500),
    logger=dict(log_metric_by_epoch=False),
    float32_boxes=dict(type='Float32BoxesHook'),
)
log_processor = dict(by_epoch=False)
visualizer = dict(type='DetLocalVisualizer')
