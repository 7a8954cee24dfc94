train_dataloader = dict(
    batch_size=256,
    num_workers=8,
    persistent_workers=True,
    pin_memory=True,
    sampler=dict(type='HPMSampler'),
    collate_fn=dict(type='default_collate'),
    dataset=dict(
        type='HPMImageFolder',
        data_root='data/imagenet/train',
        crop_area=(0.2, 1.0),
        crop_ratio=(3 / 4, 4 / 3),
        flip_prob=0.5,
    ),
)
