"""Suites of experiments on the built-in tasks and families, and the tables and plots of their records."""
