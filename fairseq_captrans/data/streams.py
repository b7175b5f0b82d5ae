"""Which tables feed which loss, and in what amounts."""

from __future__ import annotations

from dataclasses import dataclass

from fairseq_captrans.corpus.manifest import VALID_CAPTIONS, VALID_TRANSLATIONS, Manifest


@dataclass(frozen=True)
class Stream:
    """One kind of example. The triplets give every kind; `pairs` is the table that gives only this one."""

    reads_photos: bool  # or else the pivot
    writes: str  # "pivot" or "target"
    pairs: str
    needs: str
    own_valid: str = "valid"  # what stands in for a validation set without pivot text


PHOTO_TO_TARGET = Stream(True, "target", "target_captions", "[[triplets]], or [[captions]] in the target language")
PHOTO_TO_PIVOT = Stream(True, "pivot", "pivot_captions", "[[triplets]], or [[captions]] in the pivot", VALID_CAPTIONS)
PIVOT_TO_TARGET = Stream(False, "target", "translations", "[[triplets]] or [[translations]]", VALID_TRANSLATIONS)


@dataclass(frozen=True, kw_only=True)
class Mix:
    max_translation_pairs: int = 0  # 0 for all
    triplet_repeats: int = 1  # among the translator's examples
    triplet_share: float | None = None  # of the auxiliary batches; by size if None

    def epoch(self, manifest: Manifest, stream: Stream) -> dict[str, int]:
        """The examples that one pass over `stream` takes from each table that has any."""
        triplets, pairs = manifest.rows("triplets"), manifest.rows(stream.pairs)
        if stream == PIVOT_TO_TARGET:
            triplets *= self.triplet_repeats
            pairs = min(pairs, self.max_translation_pairs or pairs)
        return {table: count for table, count in [("triplets", triplets), (stream.pairs, pairs)] if count}

    def auxiliary_weights(self, manifest: Manifest, stream: Stream) -> dict[str, float]:
        counts = self.epoch(manifest, stream)
        if self.triplet_share is None or len(counts) < 2:
            return dict(counts)
        return {"triplets": self.triplet_share, stream.pairs: 1 - self.triplet_share}
