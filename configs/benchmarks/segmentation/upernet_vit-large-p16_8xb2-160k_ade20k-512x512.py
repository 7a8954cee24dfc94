# The authors publish no ViT-L settings. Ours are the head's width, the drop path and blocks 7, 11,
# 15 and 23 as outputs. The rate, the layer decay and all the rest are those of ViT-B.
_base_ = 'upernet_vit-base-p16_8xb2-160k_ade20k-512x512.py'

model = dict(
    backbone=dict(arch='large', drop_path_rate=0.2),
    neck=dict(embed_dim=1024),
    decode_head=dict(in_channels=[1024] * 4, channels=1024),
    auxiliary_head=dict(in_channels=1024),
)
