"""How fast ascgen is, as ratios from one run: `python -m benchmarks`."""
