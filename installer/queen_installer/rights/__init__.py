"""Whom root acts as."""
