"""Read cells as numbers and dates."""
