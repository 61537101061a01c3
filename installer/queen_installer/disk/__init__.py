"""Every write to disk. Each leaves the old state or the new one, wherever it is stopped."""
