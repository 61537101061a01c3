"""What is installed, and whether it can be proved. Offline, and never writes."""
