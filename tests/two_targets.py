"""A corpus of drawn scenes with a second target beside German."""

import re

from fairseq_captrans.vision.extract import extract_features
from fairseq_captrans.workflows.demo.corpus import Sizes, write_corpus
from tests.helpers import write_lines

DUTCH = {
    "A": "Een", "a": "een", "small": "kleine", "large": "grote", "red": "rode", "green": "groene", "blue": "blauwe",
    "yellow": "gele", "black": "zwarte", "circle": "cirkel", "square": "vierkant", "triangle": "driehoek",
    "ring": "ring", "is": "staat", "above": "boven", "next": "naast", "to": "aan",
}  # fmt: skip
CORPUS = """pivot = "en"
target = ["de", "nl"]
features = "features.h5"

[[triplets]]
images = "train.txt"
en = "train.en"
de = "train.de"

[[captions]]
images = "few.txt"
nl = "few.nl"

[[captions]]
en = "captions.json"

[[translations]]
en = "parallel.en"
de = "parallel.de"
nl = "parallel.nl"

[valid]
images = "valid.txt"
en = "valid.en"
de = "valid.de"
nl = "valid.nl"

[test]
images = "test.txt"
de = "test.de"
nl = "test.nl"
"""
FEW = 10


def in_dutch(english, german):
    return re.sub(r"\w+", lambda word: DUTCH[word[0]], english)


def write_two_targets(folder, second=in_dutch):
    """`second` writes the second target from a scene's English and German."""
    corpus = write_corpus(folder, Sizes(triplets=40, captions=30, translations=60, valid=8, test=6))
    extract_features([folder / "photos"], folder / "features.h5", "pixels")

    def lines(name):
        return (folder / name).read_text(encoding="utf-8").splitlines()

    for name in ("train", "parallel", "valid", "test"):
        write_lines(folder / f"{name}.nl", *map(second, lines(f"{name}.en"), lines(f"{name}.de")))
    for ending in ("txt", "nl"):
        write_lines(folder / f"few.{ending}", *lines(f"train.{ending}")[:FEW])
    corpus.write_text(CORPUS, encoding="utf-8")
    return corpus
