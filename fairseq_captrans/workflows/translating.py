"""`captrans translate`: the pivot captions of a corpus, as they were written, in an outside model's translation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fairseq_captrans.corpus.config import Corpus, read_corpus
from fairseq_captrans.corpus.rows import CorpusRow, sources
from fairseq_captrans.formats.authorship import TEACHER, WRITTEN_BY, Author, machine_mark
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.teachers.cache import checked_faults, in_words, translate_all
from fairseq_captrans.teachers.protocols import Draft
from fairseq_captrans.teachers.translators import is_chat_model, load_translator
from fairseq_captrans.workflows.teaching_pairs import TeachingPairs, read_teaching_pairs


def translate_captions(
    corpus_file: Path,
    teacher: str,
    *,
    keep: float,
    beam_size: int,
    prefix: str | None = None,
    languages: Sequence[str] | None = None,
    url: str | None = None,
    tune: bool = False,
) -> list[dict[str, Any]]:
    """The share `keep` of highest score, in the corpus's order, as the lines of `captrans caption --format jsonl`."""
    corpus = read_corpus(corpus_file, without="translated_captions")
    rows, languages = _pivot_captions(corpus), languages or (corpus.pivot, corpus.target)
    shown = read_teaching_pairs(corpus) if is_chat_model(teacher) or tune else TeachingPairs()
    translator = load_translator(
        teacher, languages, url=url, tune=tune, prefix=prefix, beam_size=beam_size, **shown._asdict()
    )
    drafts = translate_all(translator, [row.texts[0] for row in rows])
    if faults := checked_faults(drafts, "translator", teacher):
        say(f"warning: {faults.total():,} captions have no translation ({in_words(faults)})")
    author = Author("translator", *translator.credit)
    return [
        {"image": rows[n].photo, "caption": drafts[n].text, "pivot": rows[n].texts[0], "score": drafts[n].score}
        | {WRITTEN_BY: machine_mark(drafts[n].text), TEACHER: asdict(author)}
        for n in surest(drafts, keep)
    ]


def surest(drafts: Sequence[Draft], share: float) -> list[int]:
    """The numbers of the best-scored `share`, in order. Faults are never among them; drafts with no score always."""
    usable = {number: draft.score for number, draft in enumerate(drafts) if not draft.fault}
    scores = {number: score for number, score in usable.items() if score is not None}
    ranked = sorted(scores, key=lambda number: -scores[number])
    return sorted(usable.keys() - ranked[math.ceil(share * len(drafts)) :])


def _pivot_captions(corpus: Corpus) -> list[CorpusRow]:
    """The triplets have their translations already."""
    captions = (source for section in corpus.sections if section.kind == "captions" for source in sources(section))
    rows = (row for source in captions if source.languages == (corpus.pivot,) for row in source.rows())
    if found := [row._replace(texts=(row.texts[0].strip(),)) for row in rows if row.texts[0].strip()]:
        return found
    raise UserError("there are no captions to translate", f"Add [[captions]] in {corpus.pivot!r}.", corpus.path)
