"""Learning from the prepared data which words cannot end a caption."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.decoding.bans import learn_non_final_words
from fairseq_captrans.stored.manifest import TRAINING_TABLES, end_token

MOST_SENTENCES = 20_000


def non_final_words(data: DataFolder, role: str) -> list[str]:
    """Of several targets, each one's token and then its words."""
    if role == "target" and data.manifest.other_targets:
        return [word for code, own in data.targets.items() for word in (end_token(code), *_learnt(own, role))]
    return _learnt(data, role)


def _learnt(data: DataFolder, role: str) -> list[str]:
    return learn_non_final_words(
        _sentences(data, role), data.dictionaries[role].symbols, data.manifest.letters_of(role)
    )


def _sentences(data: DataFolder, role: str) -> Iterator[list[int]]:
    """The captions first. Where they are few, other text shows the rarer prepositions."""
    room = MOST_SENTENCES
    for name in filter(data.manifest.rows, TRAINING_TABLES):
        table = data.manifest.tables[name]
        if room and data.manifest.language(role) in table.languages:
            column, count = data.text(table, role), min(room, table.rows)
            yield from (column[row].tolist() for row in np.linspace(0, table.rows - 1, count, dtype=int))
            room -= count
