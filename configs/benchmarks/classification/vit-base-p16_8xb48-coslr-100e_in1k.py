# Fine-tuning. Give the encoder with --cfg-options model.backbone.init_cfg.checkpoint=FILE.
_base_ = [
    '../../_base_/vit-base-p16_classifier.py',
    '../../_base_/imagenet_classify.py',
    '../../_base_/runtime_transfer.py',
]

model = dict(
    # The mean of the patch tokens and a new LayerNorm take the place of the final norm.
    backbone=dict(out_type='avg_featmap', final_norm=False, drop_path_rate=0.1),
    head=dict(
        type='LinearClsHead',
        loss=dict(type='LabelSmoothLoss', label_smooth_val=0.1, mode='original'),
        init_cfg=dict(type='TruncNormal', layer='Linear', std=2e-5),
    ),
    train_cfg=dict(augments=[dict(type='Mixup', alpha=0.8), dict(type='CutMix', alpha=1.0)]),
)

train_dataloader = dict(
    dataset=dict(
        # These transforms see BGR pixels.
        pipeline=[
            dict(type='HPMLoadRandomCrop', img_size=(224, 224), crop_area=(0.08, 1.0)),
            dict(
                type='RandAugment',
                policies='timm_increasing',
                num_policies=2,
                magnitude_level=9,
                magnitude_std=0.5,
                total_level=10,
                hparams=dict(pad_val=[104, 116, 124], interpolation='bicubic'),
            ),
            dict(
                type='RandomErasing',
                erase_prob=0.25,
                max_area_ratio=1 / 3,
                mode='rand',
                fill_color=[103.53, 116.28, 123.675],
                fill_std=[57.375, 57.12, 58.395],
            ),
            dict(type='PackInputs'),
        ]
    )
)

optim_wrapper = dict(
    constructor='HPMOptimWrapperConstructor',
    precision='auto',
    optimizer=dict(type='AdamW', lr=5e-4, betas=(0.9, 0.999), weight_decay=0.05),
    layer_decay=0.8,
    no_decay=['backbone.cls_token', 'backbone.pos_embed'],
    accumulative_counts=1,
)
# The rate above is for 256 images of total batch: batch_size x GPUs x accumulative_counts.
auto_scale_lr = dict(enable=True, base_batch_size=256)

param_scheduler = dict(
    type='WarmupCosineLR', warmup_epochs=5, min_lr=1e-6, convert_to_iter_based=True
)
train_cfg = dict(type='HPMTrainLoop', max_epochs=100, val_interval=1)
