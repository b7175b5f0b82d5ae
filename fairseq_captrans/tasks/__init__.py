"""The task that fairseq knows by name, and its helpers."""
