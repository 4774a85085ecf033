"""The device code: a struct with a method for each kernel and helper, and the entries."""
