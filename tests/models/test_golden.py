"""Against the numbers of the authors' own model."""

import numpy as np
import torch

import hpm_mm
from hpm_mm.models import Mask
from hpm_mm.models.patches import patchify, take
from tests.builders import AUTHORS_FILE, GOLDEN


def test_every_reference_array_matches():
    expected = {key: torch.tensor(value) for key, value in np.load(GOLDEN / 'expected.npz').items()}
    images, mask = expected.pop('images'), expected.pop('mask')
    model = hpm_mm.load_model(AUTHORS_FILE)

    def losses(**head):
        return hpm_mm.load_model(AUTHORS_FILE, head=head).loss(images, mask=mask)

    split = Mask.from_boolean(mask, (3, 36))
    pixels, scores = model.decode(images, split)
    default = model.loss(images, mask=mask)
    (default['loss_rec'] + default['loss_pred']).backward()
    actual = dict(
        student_tokens=model.extract_feat(images)[-1],
        teacher_tokens=model.teacher.backbone(images)[-1],
        teacher_scores=model.predict_difficulty(images).flatten(1),
        student_pixels=pixels,
        student_scores=scores,
        patch_loss=model.head.patch_errors(pixels, take(patchify(images, 8), split.masked)),
        loss_rec=default['loss_rec'],
        loss_rec_norm_pix=losses(norm_pix=True)['loss_rec'],
        loss_pred_relative=default['loss_pred'],
        loss_pred_absolute=losses(pred_loss='absolute')['loss_pred'],
        grad_cls_token=model.backbone.cls_token.grad,
        grad_mask_token=model.neck.mask_token.grad,
        grad_patch_embed_bias=model.backbone.patch_embed.projection.bias.grad,
    )
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5, check_dtype=False)
