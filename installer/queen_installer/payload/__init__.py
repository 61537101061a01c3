"""From an archive to a binary that is fit to publish."""
