"""The hardware as data: pipes, memories, kinds of core, and the one list of chips."""
