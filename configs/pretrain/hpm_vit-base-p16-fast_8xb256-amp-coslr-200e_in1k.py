# The fast recipe is ours, not the paper's: the loss predictor has 2 blocks in place of 8.
_base_ = 'hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k.py'

model = dict(neck=dict(predictor_layers=2))
