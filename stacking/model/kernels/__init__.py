"""The compiled loops that score forms."""
