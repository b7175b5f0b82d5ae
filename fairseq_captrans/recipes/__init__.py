"""Each method as a list of `fairseq-train` stages, and the runner that takes a run through them."""
