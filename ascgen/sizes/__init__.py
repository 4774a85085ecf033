"""Size expressions: one evaluator, one polynomial form, one range analysis and one solver."""
