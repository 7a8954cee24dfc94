optim_wrapper = dict(
    constructor='HPMOptimWrapperConstructor',
    precision='auto',
    optimizer=dict(type='AdamW', lr=1.5e-4, betas=(0.9, 0.95), weight_decay=0.05),
    clip_grad=dict(max_norm=5.0),
    accumulative_counts=1,
)
# The rate above is for 256 images of total batch: batch_size x GPUs x accumulative_counts.
auto_scale_lr = dict(enable=True, base_batch_size=256)

param_scheduler = dict(type='WarmupCosineLR', warmup_epochs=40, convert_to_iter_based=True)
train_cfg = dict(type='HPMTrainLoop', max_epochs=200)
compile_blocks = 'auto'  # where the run is long enough to repay it
