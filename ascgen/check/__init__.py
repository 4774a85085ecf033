"""The static checker: what is proved of one core, for all sizes."""
