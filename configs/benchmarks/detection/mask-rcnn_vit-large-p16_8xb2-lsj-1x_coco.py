_base_ = 'mask-rcnn_vit-base-p16_8xb2-lsj-1x_coco.py'

model = dict(backbone=dict(arch='large', drop_path_rate=0.4), neck=dict(in_channels=1024))
optim_wrapper = dict(layer_decay=0.8)
