"""Where tasks run: runners, clusters and submitted jobs. It knows nothing of machine learning."""
