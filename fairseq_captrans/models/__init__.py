"""The architectures that fairseq knows by name: thin hosts for the networks of `modules`."""
