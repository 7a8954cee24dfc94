custom_imports = dict(imports=['hpm_mm'])
default_scope = 'mmpretrain'
runner_type = 'HPMRunner'

default_hooks = dict(
    logger=dict(type='LoggerHook', interval=100, ignore_last=False),
    checkpoint=dict(type='PacedCheckpointHook', interval=1, max_keep_ckpts=3),
    checkpoint_format=dict(type='CheckpointFormatHook'),
    accumulated_rate=dict(type='AccumulatedRateHook'),
    skipped_files=dict(type='SkippedFilesHook'),
    panel=dict(type='PanelHook'),
)
visualizer = dict(type='UniversalVisualizer', vis_backends=[dict(type='LocalVisBackend')])

env_cfg = dict(dist_cfg=dict(backend='nccl'))  # CPU ranks use gloo
randomness = dict(seed=0)
load_from = None
resume = False
