"""What `scripts/benchmark` runs. It is no part of the installed package."""
