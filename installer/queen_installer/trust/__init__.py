"""Whether a manifest is the one that its publisher signed. No I/O."""
