# The prediction loss on the teacher's own tokens, but random masks.
_base_ = 'hpm_vit-base-p16-ema_8xb256-amp-coslr-200e_in1k.py'

model = dict(masking=dict(learned=False))
