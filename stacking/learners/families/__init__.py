"""One file for each family of learner."""
