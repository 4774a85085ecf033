"""Launches with generated test inputs, for what the cases and the proofs leave open."""
