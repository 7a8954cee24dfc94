# HPM on DINO's tokens.
_base_ = '../hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k.py'

model = dict(target_generator=dict(type='TimmTarget', model='vit_base_patch16_224.dino'))
