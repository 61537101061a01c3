"""How the engine gets here, and how it is operated."""
