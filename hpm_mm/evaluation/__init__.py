"""Scores for features. Plain tensors; no model classes."""

from hpm_mm.evaluation.knn import count_correct

__all__ = ['count_correct']
