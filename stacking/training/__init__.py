"""From a table to a fitted stack. Start at `train.py`, which reads as the method."""
