"""Finds the launch in which an epoch or a counter outgrows its type."""
