# Image size, patch size and channel count are stated here alone; the rest follows the backbone.
model = dict(
    type='HPM',
    # ImageNet's statistics, in RGB order. A pipeline that loads BGR needs to_rgb=True.
    data_preprocessor=dict(
        type='HPMDataPreprocessor', mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]
    ),
    backbone=dict(type='HPMViT', arch='base', img_size=224, patch_size=16, in_channels=3),
    neck=dict(type='HPMPretrainDecoder', embed_dims=512, num_layers=8, num_heads=16),
    head=dict(type='HPMPretrainHead', pred_loss='relative', norm_pix=False),
    masking=dict(
        type='HardPatchMasking', ratio=0.75, learned=True, hard_share=(0.0, 0.5), pick='hardest'
    ),
)

custom_hooks = [dict(type='HPMEMAHook', momentum=(0.999, 0.9999), ramp_epochs=100)]
