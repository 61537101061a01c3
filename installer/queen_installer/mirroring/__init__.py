"""Copying releases to a mirror, and verifying one."""
