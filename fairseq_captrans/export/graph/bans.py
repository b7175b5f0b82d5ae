"""The bans of `decoding/bans.py` as a graph, which has no strings: a word is known by a hash of its spelling.

A token is cut into P pieces, where a hyphen or a new Chinese character begins a new unit of scoring. So the T tokens of
a hypothesis are N = T * P pieces. The hash of a unit or a word is put together from those of its pieces.
"""

import unicodedata

import numpy as np
from onnxscript import BOOL, INT64, script
from onnxscript import opset20 as op

from fairseq_captrans.decoding.bans import Vocabulary
from fairseq_captrans.metrics.checks import PHRASE_CHARACTERS, PHRASE_WORDS
from fairseq_captrans.modules.symbols import UNK
from fairseq_captrans.text.subwords import MARK
from fairseq_captrans.text.words import is_unspaced

PRIME, BASE, LONGEST_WORD = 2**31 - 1, 1_234_577, 255  # a product of two hashes fits in 64 bits
HASH, LENGTH, OPENS_UNIT, IS_UNSPACED, CLOSES_WORD, HAS_LETTERS, ANY_CASE = range(7)  # what is known of a piece


def tables(vocabulary: Vocabulary) -> list[np.ndarray]:
    """The last arguments of `banned_tokens`."""
    symbols, letters = vocabulary.symbols, vocabulary.letters
    bare = ["" if token <= UNK else symbol.removesuffix(MARK) for token, symbol in enumerate(symbols)]
    alone = Vocabulary(bare, letters=letters)
    inside_a_word = Vocabulary([f"x{symbol}x" for symbol in bare], letters=letters)
    cut = [_pieces(inside_a_word.words([token])[0].units) if bare[token] else [""] for token in range(len(bare))]

    pieces = np.zeros((len(symbols), max(map(len, cut)), ANY_CASE + 1), np.int32)
    for token, own in enumerate(cut):
        for place, piece in enumerate(own):
            pieces[token, place, :CLOSES_WORD] = _hash(piece), len(piece), place > 0, is_unspaced(piece)
        pieces[token, -1, CLOSES_WORD] = not vocabulary.is_inside_a_word([token])
        pieces[token, 0, HAS_LETTERS] = bool(alone.words([token]))
        pieces[token, 0, ANY_CASE] = vocabulary.in_any_case(token)[0]
    powers = np.array([pow(BASE, place, PRIME) for place in range(LONGEST_WORD + 1)], np.int64)
    non_final = np.array(sorted({_hash(word) for word in ("", *vocabulary.non_final_words)}), np.int64)
    return [pieces, powers, non_final, np.isin(np.arange(len(symbols)), vocabulary.endings)]


def _pieces(units_between_x: tuple[str, ...]) -> list[str]:
    """The first piece goes on with the unit before it, and is empty if the token begins a new one."""
    pieces = "\n".join(units_between_x)[1:-1].split("\n")
    if any(map(is_unspaced, pieces)):  # subwords may part a Thai letter from its marks
        return pieces[1:-1] if not pieces[0] and unicodedata.category(pieces[1][0])[0] == "M" else pieces[:-1]
    return pieces


def _hash(text: str) -> int:
    text = text.replace("ς", "σ")  # a piece cannot know whether it ends its word
    return sum(ord(character) * pow(BASE, place, PRIME) for place, character in enumerate(text)) % PRIME


@script()
def _sum_by_stretch(values: INT64, starts: INT64) -> INT64:
    """Each of `values` (K, N) becomes the sum of its stretch. A stretch begins where `starts` is 1."""
    stretches = op.CumSum(starts, 1) - 1
    return op.GatherElements(
        op.ScatterElements(values * 0, stretches, values, axis=1, reduction="add"), stretches, axis=1
    )


@script()
def _spell(hashes: INT64, lengths: INT64, starts: INT64, powers: INT64) -> tuple[INT64, INT64]:
    """At the first piece of each stretch that is not empty: the hash of the stretch, and 1. Elsewhere 0 and 0."""
    characters_before = op.CumSum(lengths, 1, exclusive=1)
    places = characters_before - _sum_by_stretch(characters_before * starts, starts)
    whole = _sum_by_stretch(hashes * op.Gather(powers, op.Min(places, LONGEST_WORD)) % PRIME, starts) % PRIME
    is_first = op.Cast((places == 0) & (lengths > 0), to=INT64.dtype)
    return whole * is_first, is_first


@script()
def _repeats_a_phrase(unit_hashes: INT64, is_unit: INT64, is_unspaced: INT64, word_starts: INT64) -> BOOL:
    """(K, N): true at the start of each word that would complete a phrase for the second time."""
    count, before = op.ReduceSum(is_unit, [1]), op.CumSum(is_unit, 1, exclusive=1)
    units = op.ScatterElements(unit_hashes * 0, before, unit_hashes, axis=1, reduction="add")
    mostly_unspaced = op.Cast(op.ReduceSum(is_unit * is_unspaced, [1]) * 2 > count, to=INT64.dtype)
    size = mostly_unspaced * PHRASE_CHARACTERS + (1 - mostly_unspaced) * PHRASE_WORDS
    own_units = _sum_by_stretch(is_unit, word_starts)
    lead = size - own_units  # how much of the phrase must stand before the word

    back = op.Unsqueeze(op.Range(1, op.Max(PHRASE_CHARACTERS, PHRASE_WORDS), 1), [1, 2])
    copies = op.Expand(units, op.Shape(before - back))  # (back, K, N)
    earlier = op.GatherElements(copies, op.Max(before - back, 0), axis=2)
    latest = op.GatherElements(copies, op.Max(count - back, 0), axis=2)
    differs = op.ReduceMax(op.Cast((earlier != latest) & (back <= lead), to=INT64.dtype), [0], keepdims=0)
    return (word_starts * own_units > 0) & (lead <= before) & (differs == 0)


@script()
def banned_tokens(
    tokens: INT64, ban_repeats: BOOL, ban_unfinished: BOOL, table: INT64, powers: INT64, non_final: INT64, endings: BOOL
) -> BOOL:
    """(K, V): what may not follow `tokens` (K, T), which begin with end-of-sentence."""
    gathered = op.Transpose(op.Cast(op.Gather(table, tokens), to=INT64.dtype), perm=[3, 0, 1, 2])
    pieces = op.Reshape(gathered, [0, 0, -1])  # (what is known, K, N)
    closes = op.Gather(pieces, CLOSES_WORD)
    word_starts = op.Pad(closes[:, :-1], [0, 1, 0, 0], 1)
    is_no_punctuation = op.Min(_sum_by_stretch(op.Gather(pieces, HAS_LETTERS), word_starts), 1)
    hashes, lengths = op.Gather(pieces, HASH), op.Gather(pieces, LENGTH) * is_no_punctuation
    is_inside_a_word = closes[:, -1:] == 0

    unit_hashes, is_unit = _spell(hashes, lengths, op.Max(word_starts, op.Gather(pieces, OPENS_UNIT)), powers)
    repeats = _repeats_a_phrase(unit_hashes, is_unit, op.Gather(pieces, IS_UNSPACED), word_starts)
    any_case = op.Gather(op.Gather(table, ANY_CASE, axis=2), 0, axis=1)  # (V,)
    none = op.ConstantOfShape(op.Concat(op.Shape(tokens, end=1), op.Shape(any_case), axis=0))
    counts = op.ScatterElements(none, op.Gather(pieces, ANY_CASE), op.CastLike(repeats, none), axis=1, reduction="add")
    repeating = (op.Gather(counts, any_case, axis=1) > 0.0) & (ban_repeats & op.Not(is_inside_a_word))

    word_hashes, is_word = _spell(hashes, lengths, word_starts, powers)
    is_last = op.Cast(op.CumSum(is_word, 1, reverse=1) == 1, to=INT64.dtype)
    last_word = op.ReduceMax(word_hashes * is_last, [1])  # or, before the first word, the hash of ""
    cannot_end = op.ReduceMax(op.Cast(last_word == non_final, to=INT64.dtype), [1]) == 1
    return repeating | (ban_unfinished & (is_inside_a_word | cannot_end) & endings)
