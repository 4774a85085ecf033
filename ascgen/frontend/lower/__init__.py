"""Lowers Python functions to IR, with functions over one `Context`."""
