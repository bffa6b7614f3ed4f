"""Sources, their partitions, the types of their columns, and exact statistics over them."""
