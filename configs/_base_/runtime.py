custom_imports = dict(imports=['hpm_mm'])
default_scope = 'mmpretrain'
runner_type = 'HPMRunner'

default_hooks = dict(
    logger=dict(type='LoggerHook', interval=100, ignore_last=False),
    checkpoint=dict(type='PacedCheckpointHook', interval=1, max_keep_ckpts=3),
    checkpoint_format=dict(type='CheckpointFormatHook'),
    accumulated_rate=dict(type='AccumulatedRateHook'),
    skipped_files=dict(type='SkippedFilesHook'),
    speed=dict(type='SpeedHook'),
    monitor=dict(type='MonitorHook', num_images=256),
    knn=dict(type='KNNHook', data_root=None),
    panel=dict(type='PanelHook', num_images=6),
    curves=dict(type='CurvesHook'),
)
visualizer = dict(type='UniversalVisualizer', vis_backends=[dict(type='LocalVisBackend')])

env_cfg = dict(dist_cfg=dict(backend='nccl'))  # CPU ranks use gloo
randomness = dict(seed=0)
load_from = None
resume = False
