# The curriculum picks the easiest patches.
_base_ = '../hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k.py'

model = dict(masking=dict(pick='easiest'))
