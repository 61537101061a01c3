"""This machine and this process: its users, their folders, and the programs that we start."""
