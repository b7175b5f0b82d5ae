"""What `auto` has learnt from, and what would help it most."""

from __future__ import annotations

from collections.abc import Sequence

from fairseq_captrans.data.streams import PHOTO_TO_PIVOT
from fairseq_captrans.stored.manifest import CAPTIONS_OF, TRANSLATED_CAPTIONS, Manifest
from fairseq_captrans.stored.teachers import CreditedTeacher
from fairseq_captrans.text.words import base_language

PLENTY_OF_CAPTIONS = 10_000


def advice(manifest: Manifest, teachers: Sequence[CreditedTeacher]) -> list[str]:
    return [_used(manifest, teachers), f"What would help most: {_next_step(manifest, teachers)}"]


def _used(manifest: Manifest, teachers: Sequence[CreditedTeacher]) -> str:
    pivot, target, rows = manifest.pivot, manifest.target, manifest.rows
    trains_a_translator = PHOTO_TO_PIVOT.is_in(manifest) and not rows(TRANSLATED_CAPTIONS)
    amounts = {
        f"captions in {target!r}": rows(CAPTIONS_OF["target"]),
        f"captions in both {pivot!r} and {target!r}": rows("triplets"),
        f"captions in {pivot!r}": rows(CAPTIONS_OF["pivot"]),
        f"machine captions in {target!r}": rows(TRANSLATED_CAPTIONS),
        "sentence pairs": rows("translations") * trains_a_translator,
    }
    used = ", ".join(f"{count:,} {what}" for what, count in amounts.items() if count)
    whose = f" The machine captions came from {'; '.join(own.name for own in teachers)}." if teachers else ""
    return f"It learnt from {used}.{whose}"


def _next_step(manifest: Manifest, teachers: Sequence[CreditedTeacher]) -> str:
    """In the order of the gains in docs/results.md."""
    roles, rows, target = {teacher.role for teacher in teachers}, manifest.rows, manifest.target
    peoples = rows("triplets") + rows(CAPTIONS_OF["target"])
    if peoples < PLENTY_OF_CAPTIONS and not rows(CAPTIONS_OF["pivot"]):
        if not rows(TRANSLATED_CAPTIONS):
            return "more photos, even without captions, and teachers for them: see [[uncaptioned]] and [teachers]."
        if roles == {"neighbours"} and base_language(target) == "en":
            return "a describer: name one in [teachers], or give it to `learn`."
        if roles == {"neighbours"}:
            return (
                f"a describer, and a translator into {target!r}: name them in [teachers], or give them to `learn`. "
                "If no model knows the language, add [[translations]] of sentences that read like captions."
            )
    if rows("texts") and base_language(target) == "en" and not rows(TRANSLATED_CAPTIONS):
        return "a line [[uncaptioned]] in corpus.toml, so that photos take the [[texts]] that fit them."
    if rows(CAPTIONS_OF["pivot"]) and not rows(TRANSLATED_CAPTIONS):
        return f"a pretrained translator into {target!r} in [teachers], or [[translations]] that read like captions."
    return f"more captions in {target!r} that people have written or corrected."
