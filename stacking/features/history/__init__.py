"""Features of each card's, terminal's or other entity's past, as of each row's time."""
