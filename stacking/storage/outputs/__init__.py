"""The kinds of output. Each has its own way to put staged files in place in one step."""
