"""Makes one C++ template of the copies of a Python function.

Each copy is written by itself first. `merging` lines the copies up, `parameters` names what differs,
and `substitution` checks that the template, with each copy's arguments, is that copy again.
"""
