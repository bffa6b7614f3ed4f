"""Judge models and past scores by labels, on rows that they were not fitted on."""
