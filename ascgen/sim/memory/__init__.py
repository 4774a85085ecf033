"""What the interpreter keeps about bytes: who accessed them last, and which are undefined."""
