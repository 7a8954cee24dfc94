# UperNet with the settings of mmseg's MAE config, to which the HPM authors point.
head = dict(num_classes=150, dropout_ratio=0.1, norm_cfg=dict(type='SyncBN'), align_corners=False)

model = dict(
    _scope_='mmseg',  # for mmpretrain.get_model
    type='EncoderDecoder',
    data_preprocessor=dict(
        type='SegDataPreProcessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(512, 512),
        test_cfg=dict(size=(512, 512)),
    ),
    backbone=dict(
        type='HPMSegmentationViT',
        arch='base',
        img_size=512,
        patch_size=16,
        drop_path_rate=0.1,
        with_cp=False,
        init_cfg=dict(type='Pretrained', checkpoint=None),
    ),
    neck=dict(type='Feature2Pyramid', embed_dim=768, rescales=[4, 2, 1, 0.5]),
    decode_head=dict(
        head, type='UPerHead', in_index=[0, 1, 2, 3], in_channels=[768] * 4, channels=768
    ),
    auxiliary_head=dict(
        head,
        type='FCNHead',
        in_index=2,
        in_channels=768,
        channels=256,
        num_convs=1,
        concat_input=False,
        loss_decode=dict(type='CrossEntropyLoss', loss_weight=0.4),
    ),
    test_cfg=dict(mode='slide', crop_size=(512, 512), stride=(341, 341)),
)
del head  # overriding it would change nothing
