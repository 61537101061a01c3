"""Why the engine would not start or stop cleanly here, and the fix."""
