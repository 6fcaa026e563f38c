"""The vocabulary that every other layer shares. NumPy only."""
