"""Whether this program is the full tool or the one file bin/queen."""

# The path of bin/queen, which Python imports from as a zip archive. None for the full tool.
BIN_QUEEN: str | None = getattr(__spec__.loader, "archive", None)
