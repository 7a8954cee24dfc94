# The predictor regresses the standardised errors, in place of ranking them.
_base_ = '../hpm_vit-base-p16_8xb256-amp-coslr-200e_in1k.py'

model = dict(head=dict(pred_loss='absolute'))
