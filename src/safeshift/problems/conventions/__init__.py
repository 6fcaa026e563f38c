"""Logs that are in another convention than the model's: which it is, and the line of problem.toml that mends it."""
