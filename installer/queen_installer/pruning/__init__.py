"""Removing the engines that no release needs."""
