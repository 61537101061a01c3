"""How a release is made, for anyone who builds the engine themselves."""
