"""Finding the best sentences under a network."""

DEFAULT_BEAM = 3
