# A scale of (2048, 512) brings the short side to 512, unless the long one would pass 2048.
train_dataloader = dict(
    batch_size=2,
    num_workers=4,
    persistent_workers=True,
    sampler=dict(type='HPMSampler'),
    dataset=dict(
        type='HPMLabelMapFolders',
        data_root='data/ade/ADEChallengeData2016',
        split='train',
        pipeline=[
            dict(type='HPMLoadImage'),
            dict(type='HPMLoadLabelMap'),
            dict(type='RandomResize', scale=(2048, 512), ratio_range=(0.5, 2.0), keep_ratio=True),
            dict(type='RandomCrop', crop_size=(512, 512), cat_max_ratio=0.75),
            dict(type='RandomFlip', prob=0.5),
            dict(type='PhotoMetricDistortion'),
            dict(type='PackSegInputs'),
        ],
    ),
)
val_dataloader = dict(
    batch_size=1,
    num_workers=2,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='HPMLabelMapFolders',
        data_root='data/ade/ADEChallengeData2016',
        split='val',
        pipeline=[
            dict(type='HPMLoadImage'),
            dict(type='Resize', scale=(2048, 512), keep_ratio=True),
            dict(type='HPMLoadLabelMap'),  # last, so that it stays at the image's own size
            dict(type='PackSegInputs'),
        ],
    ),
)
val_evaluator = dict(type='IoUMetric', iou_metrics=['mIoU'])

test_dataloader = val_dataloader
test_evaluator = val_evaluator
# For mmseg's `inference_model`, which has no labels.
test_pipeline = [
    dict(type='HPMLoadImage'),
    dict(type='Resize', scale=(2048, 512), keep_ratio=True),
    dict(type='PackSegInputs'),
]
