"""This host: its target, and files and folders that only trusted users can change."""
