"""The launcher as one file in the app."""
