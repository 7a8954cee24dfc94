_base_ = [
    '../_base_/hpm_vit-base-p16.py',
    '../_base_/imagenet_pretrain.py',
    '../_base_/schedule_pretrain.py',
    '../_base_/runtime.py',
]
