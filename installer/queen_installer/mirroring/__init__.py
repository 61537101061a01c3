"""Copying releases to a mirror, and proving one."""
