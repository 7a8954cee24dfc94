_base_ = 'upernet_vit-base-p16_8xb2-160k_ade20k-512x512.py'

train_cfg = dict(max_iters=80000, val_interval=8000)
