"""Reading tables in partitions, typing their columns, exact statistics, and publishing output whole."""
