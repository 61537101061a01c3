"""`bin/queen`: this product as one file, for a host that has only Python."""
