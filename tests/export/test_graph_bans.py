"""The bans inside an ONNX graph against those of `decoding`."""

import random

import numpy as np
import pytest
from onnxscript import BOOL, INT32, INT64

from fairseq_captrans import Search
from fairseq_captrans.decoding.bans import Vocabulary, banned_tokens
from fairseq_captrans.export.graph import bans
from fairseq_captrans.modules.symbols import EOS
from fairseq_captrans.vision.runtime import open_session

SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
CASES = {  # words, with a + between their subwords; those that cannot come last; signs that are letters
    "German": ("Ein ein e+in T-Shirt T-+Shirt T+-Shirt t Shirt a-b-c -+t ￭. ￭, .+. z.+B.", ["ein", "tshirt"], ""),
    "Chinese": ("一个 一+个 个 猫 在草地上 在+草地 上 T ，", ["一个", "在草地"], ""),
    "Thai": ("กิ ก+ิ ก น ▁", ["กิ"], ""),
    "Greek and Turkish": ("ΟΣ+Α οσα ΟΣ ος İki iki ıki", ["ος"], ""),
    "signs as letters": ("a-b a-+b a b ' a+' .", ["a-b", "'"], "'-"),
}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    inputs = [INT64["K", "T"], BOOL, BOOL, INT32["V", "P", 7], INT64["L"], INT64["F"], BOOL["V"]]
    path = tmp_path_factory.mktemp("bans") / "bans.onnx"
    model = bans.banned_tokens.to_model_proto(input_types=inputs, output_types=[BOOL["K", "V"]], ir_version=9)
    path.write_bytes(model.SerializeToString())
    session = open_session(path)
    return lambda *values: session.run(
        None, {given.name: value for given, value in zip(session.get_inputs(), values, strict=True)}
    )[0]


@pytest.mark.parametrize("case", CASES)
def test_the_graph_bans_what_the_search_bans(graph, case):
    text, non_final, letters = CASES[case]
    words = [word.replace("+", "@@ ").split() for word in text.split()]
    symbols = [*SPECIAL, *dict.fromkeys(token for word in words for token in word)]
    vocabulary, chance, repeats_seen = Vocabulary(symbols, non_final, letters), random.Random(0), 0
    tables = bans.tables(vocabulary)
    for length in [*range(20)] * 6:
        few = chance.sample(words, 3)
        rows = [
            [symbols.index(token) for word in chance.choices(few, k=length) for token in word][:length] for _ in "abc"
        ]
        for repeats, unfinished in [(True, False), (False, True)]:
            search = Search(ban_repeats=repeats, ban_unfinished=unfinished)
            found = graph(np.array([[EOS, *row] for row in rows]), np.array(repeats), np.array(unfinished), *tables)
            for row, banned in zip(rows, found, strict=True):
                assert set(banned.nonzero()[0]) == set(banned_tokens(row, search, vocabulary)), [
                    symbols[i] for i in row
                ]
            repeats_seen += repeats and found.any()
    assert repeats_seen > 20
