"""One engine that judges models and past scores by labels, without the rows that they were fitted on."""
