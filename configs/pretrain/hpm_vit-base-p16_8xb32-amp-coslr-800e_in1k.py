_base_ = 'hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k.py'

train_dataloader = dict(batch_size=32)
train_cfg = dict(max_epochs=800)
