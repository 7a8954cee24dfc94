# Mask R-CNN in ViTDet's form (Li et al., ECCV 2022).
norm = dict(type='mmpretrain.LN2d', eps=1e-6)
roi_extractor = dict(
    type='SingleRoIExtractor', out_channels=256, featmap_strides=[4, 8, 16, 32], finest_scale=56
)
proposals = dict(max_per_img=1000, nms=dict(type='nms', iou_threshold=0.7), min_bbox_size=0)

model = dict(
    _scope_='mmdet',  # for mmpretrain.get_model
    type='MaskRCNN',
    data_preprocessor=dict(
        type='DetDataPreprocessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_mask=True,
    ),
    backbone=dict(
        type='HPMDetectionViT',
        arch='base',
        img_size=1024,
        patch_size=16,
        pretrain_size=224,
        window_size=14,
        drop_path_rate=0.1,
        with_cp=False,
        init_cfg=dict(type='Pretrained', checkpoint=None),
    ),
    neck=dict(type='HPMSimplePyramid', in_channels=768, out_channels=256, standardize=False),
    rpn_head=dict(
        type='RPNHead',
        in_channels=256,
        feat_channels=256,
        num_convs=2,
        anchor_generator=dict(
            type='AnchorGenerator', strides=[4, 8, 16, 32, 64], scales=[8], ratios=[0.5, 1.0, 2.0]
        ),
        bbox_coder=dict(type='DeltaXYWHBBoxCoder'),
        loss_cls=dict(type='CrossEntropyLoss', use_sigmoid=True),
        loss_bbox=dict(type='L1Loss'),
    ),
    roi_head=dict(
        type='StandardRoIHead',
        bbox_roi_extractor=dict(roi_extractor, roi_layer=dict(type='RoIAlign', output_size=7)),
        bbox_head=dict(
            type='Shared4Conv1FCBBoxHead',
            num_classes=80,
            in_channels=256,
            conv_out_channels=256,
            fc_out_channels=1024,
            norm_cfg=norm,
            bbox_coder=dict(type='DeltaXYWHBBoxCoder', target_stds=[0.1, 0.1, 0.2, 0.2]),
            loss_bbox=dict(type='L1Loss'),
        ),
        mask_roi_extractor=dict(roi_extractor, roi_layer=dict(type='RoIAlign', output_size=14)),
        mask_head=dict(
            type='FCNMaskHead',
            num_classes=80,
            in_channels=256,
            conv_out_channels=256,
            norm_cfg=norm,
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(type='MaxIoUAssigner', neg_iou_thr=0.3, min_pos_iou=0.3, pos_iou_thr=0.7),
            sampler=dict(
                type='RandomSampler', num=256, pos_fraction=0.5, add_gt_as_proposals=False
            ),
            pos_weight=-1,
            allowed_border=-1,
        ),
        rpn_proposal=dict(proposals, nms_pre=2000),
        rcnn=dict(
            assigner=dict(type='MaxIoUAssigner', neg_iou_thr=0.5, min_pos_iou=0.5, pos_iou_thr=0.5),
            sampler=dict(type='RandomSampler', num=512, pos_fraction=0.25),
            pos_weight=-1,
            mask_size=28,
        ),
    ),
    test_cfg=dict(
        rpn=dict(proposals, nms_pre=1000),
        rcnn=dict(
            score_thr=0.05,
            nms=dict(type='nms', iou_threshold=0.5),
            max_per_img=100,
            mask_thr_binary=0.5,
        ),
    ),
)
del norm, roi_extractor, proposals  # overriding these would change nothing
