"""Where a release comes from: its settings, the download cache, and mirrors."""
