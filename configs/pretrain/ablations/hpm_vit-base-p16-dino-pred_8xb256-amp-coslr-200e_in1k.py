# The prediction loss on DINO's tokens, but random masks.
_base_ = 'hpm_vit-base-p16-dino_8xb256-amp-coslr-200e_in1k.py'

model = dict(masking=dict(learned=False))
