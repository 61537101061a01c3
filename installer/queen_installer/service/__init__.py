"""Service definitions that start, signal and wait for the master correctly."""
