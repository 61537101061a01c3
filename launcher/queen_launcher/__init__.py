"""Check the installed engine, then become it. Standard library only, and never writes."""
