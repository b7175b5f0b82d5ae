"""Which tables feed which loss, and in what amounts."""

from __future__ import annotations

import math
from dataclasses import dataclass

from fairseq_captrans.stored.manifest import (
    CAPTIONS_OF,
    TRANSLATED_CAPTIONS,
    VALID_CAPTIONS,
    VALID_TRANSLATIONS,
    Manifest,
)

TRAIN_ON = ["all", "triplets", "pairs"]
TAUGHT = "taught_captions"  # no table of the data: the pivot captions, as a teacher translates them
TEACHER_KEEP = 0.9
TEMPERATURE = 1.5  # as in fairseq's multilingual translation
SAMPLE_SPLIT = "train_sample"  # a few training photos, to validate on


@dataclass(frozen=True)
class Stream:
    """One kind of example. The triplets give every kind; `pairs` are the other tables that give this one."""

    reads: str  # "photo", "pivot" or "target"
    writes: str  # "pivot" or "target"
    pairs: tuple[str, ...]
    needs: str
    own_valid: str = "valid"  # what stands in for a validation set without pivot text
    with_pivot: bool = False  # the photo comes with its gold pivot caption

    @property
    def reads_photos(self) -> bool:
        return self.reads == "photo"

    def is_in(self, manifest: Manifest) -> bool:
        return any(map(manifest.rows, ("triplets", *self.pairs)))


PHOTO_TO_TARGET = Stream("photo", "target", ("target_captions",), "[[triplets]], or [[captions]] in the target")
PHOTO_TO_PIVOT = Stream(
    "photo", "pivot", ("pivot_captions",), "[[triplets]], or [[captions]] in the pivot", VALID_CAPTIONS
)
PIVOT_TO_TARGET = Stream("pivot", "target", ("translations",), "[[triplets]] or [[translations]]", VALID_TRANSLATIONS)
WHOLE_TRIPLETS = Stream("photo", "target", (), "[[triplets]]", with_pivot=True)
TARGET_TO_TARGET = Stream("target", "target", ("target_captions", "texts"), "[[texts]], or captions in the target")


@dataclass(frozen=True, kw_only=True)
class Mix:
    train_on: str = "all"  # one of TRAIN_ON
    max_translation_pairs: int = 0  # 0 for all
    triplet_repeats: int = 1  # among the translator's examples
    triplet_share: float | None = None  # of the auxiliary batches; by size if None
    taught_share: float = 0.0  # of the pivot captions, those that count in a teacher's translation
    use_translated_captions: bool = False
    temperature: float = TEMPERATURE  # a target's share of an epoch follows its size to the power of 1 / this

    def size(self, manifest: Manifest, stream: Stream) -> int:
        return sum(sum(counts.values()) for counts in self.by_target(manifest, stream).values())

    def by_target(self, manifest: Manifest, stream: Stream) -> dict[str, dict[str, int]]:
        """The `epoch` of each target that has one."""
        epochs = {own.target: self.epoch(own, stream) for own in manifest.each_target()}
        for target in manifest.other_targets:
            epochs[target].pop(CAPTIONS_OF["pivot"], None)  # they are the first target's too
        return {target: counts for target, counts in epochs.items() if counts}

    def epoch(self, manifest: Manifest, stream: Stream) -> dict[str, int]:
        """The examples that one pass over `stream` takes from each of one target's tables."""
        tables = {"triplets": ["triplets"], "pairs": stream.pairs, "all": ["triplets", *stream.pairs]}[self.train_on]
        counts = {table: manifest.rows(table) for table in tables}
        if "translations" in counts and self.max_translation_pairs:
            counts["translations"] = min(counts["translations"], self.max_translation_pairs)
        if "triplets" in counts and stream == PIVOT_TO_TARGET:
            counts["triplets"] *= self.triplet_repeats
        if stream == PHOTO_TO_TARGET and self.train_on != "triplets":
            if not manifest.other_targets or PIVOT_TO_TARGET.is_in(manifest):  # else the teacher has not learnt it
                counts[TAUGHT] = math.ceil(self.taught_share * manifest.rows(CAPTIONS_OF["pivot"]))
            counts[TRANSLATED_CAPTIONS] = manifest.rows(TRANSLATED_CAPTIONS) * self.use_translated_captions
        return {table: count for table, count in counts.items() if count}

    def auxiliary_weights(self, counts: dict[str, int]) -> dict[str, float]:
        """For the tables of an `epoch`, with the same sum."""
        if self.triplet_share is None or "triplets" not in counts or len(counts) < 2:
            return dict(counts)
        total = sum(counts.values())
        triplets, pairs = self.triplet_share * total, total - counts["triplets"]
        return {name: triplets if name == "triplets" else (total - triplets) * n / pairs for name, n in counts.items()}
