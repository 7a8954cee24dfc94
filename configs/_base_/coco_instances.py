# Large-scale jitter. The padding is the mean colour, in the BGR that pipelines see.
pad = dict(type='Pad', size=(1024, 1024), pad_val=dict(img=(104, 116, 124)))
load_labels = dict(type='LoadAnnotations', with_bbox=True, with_mask=True)

train_dataloader = dict(
    batch_size=2,
    num_workers=4,
    persistent_workers=True,
    sampler=dict(type='HPMSampler'),
    dataset=dict(
        type='HPMCocoFolder',
        data_root='data/coco',
        split='train',
        pipeline=[
            dict(type='HPMLoadImage'),
            load_labels,
            dict(type='RandomFlip', prob=0.5),
            dict(type='RandomResize', scale=(1024, 1024), ratio_range=(0.1, 2.0), keep_ratio=True),
            dict(
                type='RandomCrop',
                crop_size=(1024, 1024),
                recompute_bbox=True,
                allow_negative_crop=True,
            ),
            dict(type='FilterAnnotations', min_gt_bbox_wh=(0.01, 0.01), keep_empty=False),
            pad,
            dict(type='PackDetInputs'),
        ],
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='HPMCocoFolder',
        data_root='data/coco',
        split='val',
        pipeline=[
            dict(type='HPMLoadImage'),
            dict(type='Resize', scale=(1024, 1024), keep_ratio=True),
            dict(pad, type='PadKeepingShape'),
            load_labels,  # last, so that they stay at the image's own size
            dict(
                type='PackDetInputs',
                meta_keys=(
                    'img_id',
                    'img_path',
                    'ori_shape',
                    'img_shape',
                    'scale_factor',
                    'instances',
                ),
            ),
        ],
    ),
)
val_evaluator = dict(type='HPMCocoMetric', metric=['bbox', 'segm'])

test_dataloader = val_dataloader
test_evaluator = val_evaluator
del pad, load_labels
