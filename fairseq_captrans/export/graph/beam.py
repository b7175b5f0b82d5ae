"""The rules of `decoding/beam.py` as graphs, for one photo. `assembly.py` makes the loop around them."""

from onnxscript import BOOL, DOUBLE, FLOAT, INT64, script
from onnxscript import opset20 as op

from fairseq_captrans.modules.symbols import EOS, UNK

IMPOSSIBLE = float("-inf")


@script()
def begin() -> tuple[INT64, INT64, FLOAT, INT64, FLOAT]:
    """One hypothesis, and none finished: what `advance` goes on from."""
    parents, tokens = op.Constant(value_ints=[0]), op.Reshape(op.Constant(value_int=EOS), [1, 1])
    finished = op.CastLike(op.ConstantOfShape([0, 0]), tokens)
    return parents, tokens, op.ConstantOfShape([1]), finished, op.ConstantOfShape([0])


@script()
def _allowed(log_probabilities: FLOAT, banned: BOOL, written: INT64, min_length: INT64, max_length: INT64) -> FLOAT:
    words = op.Range(0, op.Gather(op.Shape(log_probabilities), 1), 1)
    ends, is_full = words == EOS, written == max_length
    forbidden = (op.Not(ends) & (is_full | (words <= UNK))) | (ends & (op.Not(is_full) & (written < min_length)))
    allowed = op.Where(forbidden | banned, IMPOSSIBLE, log_probabilities)
    cornered = op.IsInf(op.ReduceMax(allowed, [1]))  # as at the length limit; every photo must get a caption
    return op.Where(cornered & ends, log_probabilities, allowed)


@script()
def advance(
    log_probabilities: FLOAT,  # (K, V)
    banned: BOOL,  # (K, V)
    tokens: INT64,  # (K, T + 1), beginning with end-of-sentence
    totals: FLOAT,  # (K,)
    finished: INT64,  # (at most the beam size, T), padded with end-of-sentence
    scores: FLOAT,  # of the finished
    beam_size: INT64,
    min_length: INT64,
    max_length: INT64,
    length_penalty: DOUBLE,
) -> tuple[BOOL, INT64, INT64, FLOAT, INT64, FLOAT]:
    """Whether to go on, the parent of each new hypothesis, and the new `tokens`, `totals`, `finished` and `scores`."""
    length, vocabulary_size = op.Gather(op.Shape(tokens), 1), op.Gather(op.Shape(log_probabilities), 1)
    beam = op.Reshape(beam_size, [1])
    allowed = _allowed(log_probabilities, banned, length - 1, min_length, max_length)
    every_total = op.Reshape(allowed + op.Unsqueeze(totals, [1]), [-1])
    best_totals, best = op.TopK(every_total, op.Min(beam * 2, op.Shape(every_total)))
    parents, words = best / vocabulary_size, best % vocabulary_size
    extended = op.Concat(op.Gather(tokens, parents), op.Unsqueeze(words, [1]), axis=1)

    ends = words == EOS
    counted = op.Slice(ends & op.Not(op.IsInf(best_totals)), [0], beam)
    normalized = best_totals / op.Pow(op.Cast(length, to=FLOAT.dtype), op.Cast(length_penalty, to=FLOAT.dtype))
    more = op.Concat(op.Pad(finished, [0, 0, 0, 1], EOS), op.Compress(extended[:, 1:], counted, axis=0), axis=0)
    new_finished = op.Slice(more, [0], beam)
    new_scores = op.Slice(op.Concat(scores, op.Compress(normalized, counted, axis=0), axis=0), [0], beam)

    new_totals, kept = op.TopK(op.Where(ends, IMPOSSIBLE, best_totals), op.Min(beam, op.Shape(best)))
    going = (op.Size(new_scores) < beam_size) & (length <= max_length)
    return going, op.Gather(parents, kept), op.Gather(extended, kept), new_totals, new_finished, new_scores


@script()
def last_words(tokens: INT64) -> INT64:
    return op.Gather(tokens, -1, axis=1)


@script()
def best_first(finished: INT64, scores: FLOAT) -> tuple[INT64, FLOAT]:
    sorted_scores, order = op.TopK(scores, op.Shape(scores))
    return op.Gather(finished, order), sorted_scores


@script()
def first_sentence(finished: INT64) -> INT64:
    """Without its padding, but with one end-of-sentence."""
    first = op.Gather(finished, 0)
    return op.Compress(first, op.CumSum(op.Cast(first == EOS, to=INT64.dtype), 0, exclusive=1) == 0, axis=0)
