"""What several examples share. It holds no kernel."""
