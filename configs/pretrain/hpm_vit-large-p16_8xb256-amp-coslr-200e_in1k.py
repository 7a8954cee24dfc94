# The authors publish no ViT-L recipe. Ours is that of ViT-B.
_base_ = 'hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k.py'

model = dict(backbone=dict(arch='large'))
