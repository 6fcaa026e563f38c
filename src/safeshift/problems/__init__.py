"""A user's own problem: its file, its code, and what is inferred from its model and its logs."""
