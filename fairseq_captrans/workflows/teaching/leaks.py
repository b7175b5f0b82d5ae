"""One of our own models, as a teacher, may pass on what it has learnt from photos that are now held out."""

from __future__ import annotations

from pathlib import Path

from fairseq_captrans.corpus.lesson import Lesson
from fairseq_captrans.stored.seen_photos import DIGITS, seen_by
from fairseq_captrans.support.progress import say
from fairseq_captrans.teachers.own_translator import is_own_model


def warn_if_it_saw_held_out_photos(teacher: str, lesson: Lesson) -> None:
    if not lesson.held_out.scored_sets or not is_own_model(Path(teacher)):
        return
    seen = seen_by(Path(teacher))
    for name, held in lesson.held_out.scored_sets.items():
        if count := len(seen.digests & {lesson.catalog.digests[place][:DIGITS] for place in held.rows}):
            say(
                f"warning: the teacher {teacher} has trained on {count:,} of the photos in the set {name!r}, so scores "
                "there will be too high. For scores to trust, name a set of other photos, or choose another teacher"
            )
    if not seen.complete:
        say(
            f"warning: the teacher {teacher} has no full list of the photos that it trained on. If some of them are "
            "held out now, scores will be too high"
        )
