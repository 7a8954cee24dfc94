"""Scores for features. Plain tensors; no model classes."""

from hpm_mm.evaluation.knn import count_correct
from hpm_mm.evaluation.linear import linear_predictions
from hpm_mm.evaluation.ranking import spearman

__all__ = ['count_correct', 'linear_predictions', 'spearman']
