# The authors publish no ViT-L probe. Ours is that of ViT-B.
_base_ = 'vit-base-p16_8xb256-linear-coslr-100e_in1k.py'

model = dict(backbone=dict(arch='large'), head=dict(in_channels=1024))
