"""The intermediate representation: nodes, types, text form and diagnostics."""
