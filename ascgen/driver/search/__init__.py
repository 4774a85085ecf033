"""The search for a failing launch, with the user's case functions as the generators of inputs."""
