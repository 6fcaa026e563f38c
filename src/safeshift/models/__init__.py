"""Models fitted to logs of the real system."""
