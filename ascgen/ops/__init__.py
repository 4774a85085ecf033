"""Every operation, defined once, and the chips that run them."""
