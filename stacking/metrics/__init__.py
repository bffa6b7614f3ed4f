"""How good a model is, in sums that add up over partitions."""
