"""Which engine does this app want, and is it intact? Standard library only, and never writes."""
