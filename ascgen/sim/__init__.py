"""The interpreter: it runs the IR over many cores and ranks, and tracks what is ordered."""
