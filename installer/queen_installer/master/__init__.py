"""A running master, seen through Queen's state directory and through /proc."""
