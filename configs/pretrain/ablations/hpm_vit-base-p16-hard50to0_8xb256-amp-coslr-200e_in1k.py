# The curriculum backwards: from hard to random.
_base_ = '../hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k.py'

model = dict(masking=dict(hard_share=(0.5, 0.0)))
