# 90% of the patches are masked, at random, with the prediction loss.
_base_ = '../hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k.py'

model = dict(masking=dict(ratio=0.9, learned=False))
