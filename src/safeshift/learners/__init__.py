"""Constrained reinforcement learners: an immutable state and a pure, jitted update each."""
