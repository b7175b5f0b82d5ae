"""From a `DATA` folder to batches."""
