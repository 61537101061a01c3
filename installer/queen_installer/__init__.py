"""How the engine gets here, and how it is operated."""

__version__ = "0.4.0"
