"""Rewrites between the IR that the user wrote and the IR that runs."""
