"""The ids of the special tokens. Every fairseq dictionary begins with these four."""

BOS, PAD, EOS, UNK = range(4)
