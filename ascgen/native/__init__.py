"""Builds and runs emitted code."""
