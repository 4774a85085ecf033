"""The files of a user's project: its settings, and what the commands write there."""
