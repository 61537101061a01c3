"""Which Sigstore trust root to use, and how it is refreshed."""
