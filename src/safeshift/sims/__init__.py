"""Batched simulators, and the gaps that make them wrong."""
