"""The objects with which a file builds a pipeline. Each call on one adds a line of IR."""
