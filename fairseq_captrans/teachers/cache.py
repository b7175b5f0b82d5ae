"""Putting many questions to a teacher. Each answer is kept as it comes, so that a job goes on after a stop."""

from __future__ import annotations

import hashlib
import json
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from diskcache import Cache
from tqdm import tqdm

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import cache_folder
from fairseq_captrans.support.parallel import chunks
from fairseq_captrans.support.progress import Progress, say
from fairseq_captrans.teachers.protocols import Describer, Draft, Teacher, Translator
from fairseq_captrans.vision.photos import Photo, content_digest

SENTENCES_A_BATCH, PHOTOS_A_BATCH = 32, 16  # a stop loses one batch at most
SECONDS_WORTH_AN_ESTIMATE = 60
UNREADABLE = Draft("", fault="the photo cannot be read", passing=True)

Question = TypeVar("Question")


def translate_all(translator: Translator, sentences: Sequence[str]) -> list[Draft]:
    """One draft for each sentence, in order. Equal sentences are translated once."""
    by_length = {sentence: sentence for sentence in sorted(sentences, key=len)}
    drafts = _ask(translator, translator.translate, by_length, SENTENCES_A_BATCH, "translating", "sentences")
    return [drafts[sentence] for sentence in sentences]


def describe_all(describer: Describer, photos: Sequence[Photo]) -> list[Draft]:
    """One draft for each photo's file, in order. Copies of a photo are described once, whatever their names."""
    digests = [_digest(photo) for photo in photos]
    by_digest = {digest: photo for digest, photo in zip(digests, photos, strict=True) if digest}
    drafts = _ask(describer, describer.describe, by_digest, PHOTOS_A_BATCH, "describing", "photos")
    return [drafts[digest] if digest else UNREADABLE for digest in digests]


def count_faults(drafts: Iterable[Draft]) -> Counter[str]:
    """How many drafts cannot be used, by reason."""
    return Counter(draft.fault for draft in drafts if draft.fault)


def checked_faults(drafts: Sequence[Draft], role: str, name: str) -> Counter[str]:
    """As `count_faults`, but it refuses a teacher of no use, and warns of answers that a second try may bring."""
    faults = count_faults(drafts)
    again = "Repeat the command to ask again." if any(draft.passing for draft in drafts) else ""
    if faults.total() == len(drafts):
        raise UserError(f"{name} gave no usable answer ({in_words(faults)})", again or f"Choose another {role}.")
    if again:
        say(f"warning: the {role} left some questions unanswered. {again}")
    return faults


def in_words(faults: Counter[str]) -> str:
    return "; ".join(f"{count:,}: {fault}" for fault, count in faults.most_common())


def _digest(photo: Photo) -> str | None:
    try:
        return content_digest(photo)
    except UserError:
        return None


def _ask(
    teacher: Teacher,
    answer: Callable[[list[Question]], list[Draft]],
    questions: dict[str, Question],
    batch_size: int,
    label: str,
    unit: str,
) -> dict[str, Draft]:
    """`questions` and the drafts are keyed by content. Neighbours in `questions` share a batch."""
    identity = hashlib.sha256(teacher.identity.encode()).hexdigest()

    def key(content: str) -> str:
        return hashlib.sha256(json.dumps([identity, unit, content]).encode()).hexdigest()

    with Cache(cache_folder() / "drafts", eviction_policy="none") as cache:
        drafts = {content: Draft(*json.loads(kept)) for content in questions if (kept := cache.get(key(content)))}

        def work_on(batch: list[str]) -> None:
            drafts.update(zip(batch, answer([questions[content] for content in batch]), strict=True))
            with cache.transact():
                for content in batch:
                    if not drafts[content].passing:
                        cache[key(content)] = json.dumps(drafts[content])

        if missing := [content for content in questions if content not in drafts]:
            work_on(missing[:1])  # this loads the model, which says nothing of its speed
            with Progress(label, len(questions), unit) as progress:
                progress.reach(len(drafts))
                for batch in _with_estimate(_mixed_batches(missing[1:], batch_size), label, unit):
                    work_on(batch)
                    progress.advance(len(batch))
    return drafts


def _mixed_batches(contents: list[str], size: int) -> list[list[str]]:
    """Batches of short and of long sentences take turns, so that the speed so far foretells the rest."""
    batches = list(chunks(contents, size))
    random.Random(0).shuffle(batches)
    return batches


def _with_estimate(batches: list[list[str]], label: str, unit: str) -> Iterator[list[str]]:
    """Yields them, and says how long the rest will take once the caller is done with the first."""
    start = time.monotonic()
    yield from batches[:1]
    if rest := [content for batch in batches[1:] for content in batch]:
        seconds = (time.monotonic() - start) * sum(map(len, rest)) / max(1, sum(map(len, batches[0])))
        if seconds >= SECONDS_WORTH_AN_ESTIMATE:
            estimate = f"{label} {len(rest):,} more {unit} will take about {tqdm.format_interval(seconds)}"
            say(f"{estimate}. After a stop, the same command goes on where it was.")
    yield from batches[1:]
