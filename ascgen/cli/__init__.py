"""The ascgen command."""
