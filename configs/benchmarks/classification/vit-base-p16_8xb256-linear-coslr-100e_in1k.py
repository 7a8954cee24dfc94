# The linear probe. Give the encoder with --cfg-options model.backbone.init_cfg.checkpoint=FILE.
# It uses plain SGD, as the authors do, so its figures do not compare with those from LARS.
_base_ = [
    '../../_base_/vit-base-p16_classifier.py',
    '../../_base_/imagenet_classify.py',
    '../../_base_/runtime_transfer.py',
]

model = dict(
    backbone=dict(out_type='cls_token', frozen=True),
    head=dict(
        type='HPMProbeHead',
        loss=dict(type='CrossEntropyLoss'),
        init_cfg=dict(type='TruncNormal', layer='Linear', std=0.01),
    ),
)
train_dataloader = dict(batch_size=256)

optim_wrapper = dict(
    constructor='HPMOptimWrapperConstructor',
    precision='auto',
    optimizer=dict(type='SGD', lr=1e-3, momentum=0.9, weight_decay=0),
    accumulative_counts=1,
)
# The rate above is for 256 images of total batch: batch_size x GPUs x accumulative_counts.
auto_scale_lr = dict(enable=True, base_batch_size=256)

param_scheduler = dict(type='WarmupCosineLR', warmup_epochs=10, convert_to_iter_based=True)
train_cfg = dict(type='HPMTrainLoop', max_epochs=100, val_interval=1)
