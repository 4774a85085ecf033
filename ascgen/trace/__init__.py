"""The cost model: an estimated timeline of what the interpreter ran, and views of it."""
