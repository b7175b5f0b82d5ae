"""From `corpus.toml` and the files that it names to a `DATA` folder."""
