"""Built-in tasks with their real systems, behaviour policies and reference returns."""
