"""Words what the interpreter finds as diagnostics."""
