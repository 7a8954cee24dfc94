_base_ = 'vit-base-p16_8xb48-coslr-100e_in1k.py'

model = dict(backbone=dict(arch='large'), head=dict(in_channels=1024))
train_dataloader = dict(batch_size=64)
train_cfg = dict(max_epochs=50)
