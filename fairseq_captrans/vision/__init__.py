"""Photos to features, and the store that holds them."""
