"""A kernel as a program that reads and writes files."""
