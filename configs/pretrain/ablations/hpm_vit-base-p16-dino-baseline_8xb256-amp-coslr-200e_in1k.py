# Masked autoencoding of DINO's tokens: random masks, and no loss predictor.
_base_ = 'hpm_vit-base-p16-dino_8xb256-amp-coslr-200e_in1k.py'

model = dict(head=dict(pred_loss=None), masking=dict(learned=False))
