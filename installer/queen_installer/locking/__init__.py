"""`queen lock`: write the lock, and check it and bin/queen in CI."""
