"""Loads a file, and runs the stages and the cases."""
