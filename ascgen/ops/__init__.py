"""Every operation, defined once: its shape rule, effects, meaning, cost and spelling."""
