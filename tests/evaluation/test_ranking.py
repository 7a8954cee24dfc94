import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from hpm_mm.evaluation import spearman


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-50, 50)), min_size=1, max_size=40))
def test_spearman_is_scipys_with_ties_and_zero_for_a_constant(pairs):
    first, second = torch.tensor(pairs).float().T
    is_constant = min(len(first.unique()), len(second.unique())) == 1
    expected = 0 if is_constant else spearmanr(first, second).statistic
    assert spearman(first[None], second[None]).item() == pytest.approx(expected, abs=1e-5)
