train_dataloader = dict(
    batch_size=48,
    num_workers=8,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type='HPMSampler'),
    collate_fn=dict(type='default_collate'),
    dataset=dict(
        type='HPMClassFolders',
        data_root='data/imagenet',
        split='train',
        pipeline=[
            dict(type='HPMLoadRandomCrop', img_size=(224, 224), crop_area=(0.08, 1.0)),
            dict(type='PackInputs'),
        ],
    ),
)
val_dataloader = dict(
    batch_size=64,
    num_workers=8,
    sampler=dict(type='DefaultSampler', shuffle=False),
    collate_fn=dict(type='default_collate'),
    dataset=dict(
        type='HPMClassFolders',
        data_root='data/imagenet',
        split='val',
        pipeline=[dict(type='HPMLoadEvaluationCrop', img_size=(224, 224)), dict(type='PackInputs')],
    ),
)
val_evaluator = dict(type='Accuracy', topk=(1, 5))

test_dataloader = val_dataloader
test_evaluator = val_evaluator
