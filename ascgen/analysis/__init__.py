"""The static checker: what holds of a kernel for all sizes, without running it."""
