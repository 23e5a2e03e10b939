"""The models that a guarantee covers: a network on fixed features, and trees with random splits."""
