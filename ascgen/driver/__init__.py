"""Loads a file, and runs the stages and the cases."""


class UsageError(Exception):
    """The command is wrong, or this machine cannot carry it out. The kernel may be fine."""
