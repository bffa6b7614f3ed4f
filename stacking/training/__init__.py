"""Folds, sampling, the fold-by-learner graph, and the reduction to meta sets."""
