import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpm_mm.models import HPMPretrainHead
from hpm_mm.models.losses import absolute_loss, relative_loss


@given(batch=st.integers(1, 3), masked=st.integers(1, 6), scale=st.sampled_from([1, 1e4]))
def test_relative_loss_is_the_mean_over_untied_ordered_pairs(batch, masked, scale):
    scores, errors = scale * torch.randn(batch, masked), torch.randint(3, (batch, masked)).float()
    pairs = [
        np.logaddexp(0, -np.sign(error[i] - error[j]) * (score[i] - score[j]))
        for score, error in zip(scores.tolist(), errors.tolist(), strict=True)
        for i, j in itertools.permutations(range(masked), 2)
        if error[i] != error[j]
    ]
    expected = np.mean(pairs) if pairs else 0
    assert relative_loss(scores, errors).item() == pytest.approx(expected, rel=1e-4, abs=1e-6)


def test_a_constant_predictor_scores_ln_2():
    assert relative_loss(torch.ones(2, 9), torch.rand(2, 9)).item() == pytest.approx(math.log(2))


def test_absolute_loss_standardises_within_each_image():
    errors = torch.tensor([[1.0, 2.0, 3.0], [30.0, 20.0, 10.0]])
    scores = torch.tensor([[-1.0, 0.0, 1.0], [1.0, 0.0, 2.0]])
    assert absolute_loss(scores, errors).item() == pytest.approx(3**2 / 6, rel=1e-4)


@pytest.mark.parametrize('pred_loss', ['relative', 'absolute'])
@pytest.mark.parametrize('masked', [1, 5])
@pytest.mark.parametrize('tied', [False, True])
def test_extreme_half_precision_inputs_stay_finite(pred_loss, masked, tied):
    scores = (1e4 * torch.randn(1, masked).sign()).half().requires_grad_()
    reconstruction = (torch.ones if tied else torch.randn)(1, masked, 4).mul(300).half()
    head = HPMPretrainHead(pred_loss, norm_pix=True)
    losses = head.loss(reconstruction, scores, torch.zeros(1, masked, 4).half())
    losses['loss_pred'].backward()
    assert all(loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    assert scores.grad.isfinite().all()
