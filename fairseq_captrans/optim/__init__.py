"""The optimisers that fairseq knows by name."""
