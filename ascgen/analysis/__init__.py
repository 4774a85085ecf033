"""What one core can do, for all sizes at once: value ranges, byte footprints and their order."""
