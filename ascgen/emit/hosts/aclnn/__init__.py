"""A kernel as a custom operator with an aclnn interface."""
