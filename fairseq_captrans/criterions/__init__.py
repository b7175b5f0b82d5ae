"""The criterions that fairseq knows by name."""
