"""Library estimators, and how each fit becomes a form. A new learner is one entry in `catalogue.KINDS`."""
