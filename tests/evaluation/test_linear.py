import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax

from hpm_mm.evaluation import linear_predictions


def overlapping_classes(count):
    labels = torch.arange(count) % 3
    return torch.randn(count, 4) + torch.eye(4)[labels], labels


def test_predictions_are_those_of_scipys_optimum():
    (bank, labels), (queries, truth) = overlapping_classes(200), overlapping_classes(500)
    mean, std = bank.numpy().mean(0), bank.numpy().std(0)

    def logits(flat, features):
        return (features.numpy() - mean) / std @ flat[:12].reshape(4, 3) + flat[12:]

    def objective(flat):
        likelihood = log_softmax(logits(flat, bank), axis=1)[range(200), labels].mean()
        return 0.5e-4 * (flat[:12] ** 2).sum() - likelihood

    expected = logits(minimize(objective, np.zeros(15)).x, queries).argmax(1)
    assert linear_predictions(bank, labels, queries).tolist() == expected.tolist()
    assert 0.5 < (expected == truth.numpy()).mean() < 0.8


def test_scale_offset_and_a_constant_feature_change_nothing():
    (bank, labels), (queries, _) = overlapping_classes(200), overlapping_classes(100)

    def distorted(features):
        scaled = features * torch.tensor([1e-2, 1, 1e3, 5]) + 3
        return torch.cat([scaled, torch.ones(len(features), 1)], dim=1)

    with torch.no_grad():
        found = linear_predictions(distorted(bank), labels, distorted(queries))
    assert found.equal(linear_predictions(bank, labels, queries))
