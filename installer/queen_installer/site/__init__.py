"""One app on one host: what runs it, the checks of that, and the operations on it."""
