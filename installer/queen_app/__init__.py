"""The app as Composer, Laravel and Queen see it. Standard library only, and never writes."""
