# The whole mask is the hardest patches, from the start.
_base_ = '../hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k.py'

model = dict(masking=dict(hard_share=(1.0, 1.0)))
