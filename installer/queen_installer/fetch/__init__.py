"""Where the files of a release come from. Nothing fetched is trusted yet."""
