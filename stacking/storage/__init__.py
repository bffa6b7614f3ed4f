"""Files, whole-or-absent publishing, locks and checkpoints."""
