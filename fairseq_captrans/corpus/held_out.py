"""The validation and test sets, and keeping their photos out of training."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from fairseq_captrans.corpus.catalog import Catalog
from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.corpus.rows import AlignedFiles, CorpusRow
from fairseq_captrans.corpus.survey import Survey
from fairseq_captrans.corpus.tokenize import plain_line
from fairseq_captrans.stored.manifest import VALID_CAPTIONS, VALID_TRANSLATIONS, header
from fairseq_captrans.support.progress import say
from fairseq_captrans.vision.names import flickr_id, parse_name
from fairseq_captrans.vision.photos import file_of

SHARE_SET_ASIDE = 0.05
FEWEST_SET_ASIDE, MOST_SET_ASIDE = 2, 500  # CIDEr of a single row is always 0
_RANGE_STARTS = {"valid": 0.0, "test": 0.25, VALID_CAPTIONS: 0.5, VALID_TRANSLATIONS: 0.75}
_CHOOSING = ("valid", VALID_CAPTIONS, VALID_TRANSLATIONS)


@dataclass
class HeldOutSet:
    languages: tuple[str, ...]
    rows: dict[int, dict[str, list[str]]] = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    """The references by language, under the place of their photo; in a set of translations, under the row's number."""
    has_photos: bool = True

    def add(self, key: int, languages: Sequence[str], texts: Sequence[str]) -> None:
        references = self.rows[key]
        for language, text in zip(languages, texts, strict=True):
            if language in self.languages and plain_line(text, language):
                references[language].append(text.strip())

    def drop_incomplete_rows(self) -> None:
        self.rows = {key: row for key, row in self.rows.items() if all(map(row.get, self.languages))}


class HeldOut:
    """The sets that the corpus gives, and those set aside from its training data where it gives none."""

    def __init__(self, corpus: Corpus, survey: Survey, photos: Catalog, *, complete: bool = True) -> None:
        """Unless it is `complete`, it has the given sets alone until `set_aside_the_rest`."""
        self._corpus, self._survey, self._photos = corpus, survey, photos
        self.sets: dict[str, HeldOutSet] = {}
        self.set_aside: list[str] = []
        self.translation_rows: set[int] = set()
        self._digests: set[str] = set()
        self._stems: set[str] = set()
        self._flickr_ids: set[str] = set()
        self._files_set_aside = 0
        self._others: Sequence[HeldOut] = ()

        for name in ("valid", *corpus.test_sets):
            if survey.rows[name]:
                self._keep(name, self._read_given(name))
        if complete:
            self.set_aside_the_rest()

    def set_aside_the_rest(self, others: Sequence[HeldOut] = ()) -> None:
        """`others` are those of the other targets."""
        corpus, survey, self._others = self._corpus, self._survey, others
        if "valid" not in self.sets:
            tables = [table for table in ("triplets", "target_captions") if survey.rows[table]]
            languages = (corpus.pivot, corpus.target) if tables == ["triplets"] else (corpus.target,)
            for name in ["valid"] if corpus.test_sets else ["valid", "test"]:
                self._set_photos_aside(name, tables, languages)
            self._warn_if_too_few(len(self._free_files(tables)) + self._files_set_aside)
        if "valid" not in self.sets or corpus.pivot not in self.sets["valid"].languages:
            self._set_aside_for_the_parts()

    def holds_photo(self, place: int) -> bool:
        name = self._photos.names[place]
        same_on_flickr = flickr_id(name) in self._stems or parse_name(name).stem in self._flickr_ids
        return same_on_flickr or self._file(place) in self._digests

    def also_hold(self, other: HeldOut) -> None:
        """One model learns every target, so a photo that any of them holds out trains none."""
        self._digests |= other._digests
        self._stems |= other._stems
        self._flickr_ids |= other._flickr_ids

    @property
    def scored_sets(self) -> dict[str, HeldOutSet]:
        """Those for validation and testing, without those that only choose a part of a model."""
        return {name: held for name, held in self.sets.items() if name not in (VALID_CAPTIONS, VALID_TRANSLATIONS)}

    @cached_property
    def sentences(self) -> set[str]:
        """Every validation and test reference, in the form of `Corpus.plain`."""
        rows = (row for held in self.scored_sets.values() for row in held.rows.values())
        return {self._corpus.plain(text, code) for row in rows for code, texts in row.items() for text in texts}

    def _file(self, place: int) -> str:
        """What a photo has in common with its copies and its parts."""
        return file_of(self._photos.digests[place])

    def _read_given(self, name: str) -> HeldOutSet:
        given = {language for source in self._survey.sources[name] for language in source.languages}
        held = HeldOutSet(tuple(code for code in (self._corpus.pivot, self._corpus.target) if code in given))
        mentions: dict[int, tuple[AlignedFiles, CorpusRow]] = {}
        for source in self._survey.sources[name]:
            for row in source.rows():
                place = self._photos.places[str(row.photo)]
                held.add(place, source.languages, row.texts)
                mentions.setdefault(place, (source, row))
        for place, (source, row) in mentions.items():
            for language in held.languages:
                if not held.rows[place][language]:
                    problem = f"{header(name)} has no {language!r} words for the photo {row.photo!r}"
                    remedy = "Give it a caption, or take it out of this set."
                    raise source.error_at(str(row.photo), row.line, problem, remedy)
        return held

    def _set_aside_for_the_parts(self) -> None:
        """From the plentiful pairs where there are any, so that the scarce triplets all stay in training."""
        pivot, target, rows = self._corpus.pivot, self._corpus.target, self._survey.rows
        self._set_photos_aside(VALID_CAPTIONS, ["pivot_captions" if rows["pivot_captions"] else "triplets"], (pivot,))
        if (total := rows["translations"] - self._survey.machine_rows["translations"]) > 1:
            step = max(2, total // _bounded(round(total * SHARE_SET_ASIDE)))
            held = HeldOutSet((pivot, target), has_photos=False)
            pairs = enumerate(row for source in self._survey.sources["translations"] for row in source.rows())
            for number, row in islice((pair for pair in pairs if not pair[1].by_machine), 0, None, step):
                self.translation_rows.add(number)
                held.add(number, held.languages, row.texts)
            self._keep(VALID_TRANSLATIONS, held, set_aside=True)
        elif VALID_CAPTIONS in self.sets and not rows["pivot_captions"]:  # the same triplets serve both parts
            chosen = {self._file(place) for place in self.sets[VALID_CAPTIONS].rows}
            self._keep(VALID_TRANSLATIONS, self._collect(["triplets"], (pivot, target), chosen), set_aside=True)
        else:
            self._set_photos_aside(VALID_TRANSLATIONS, ["triplets"], (pivot, target))

    def _set_photos_aside(self, name: str, tables: list[str], languages: tuple[str, ...]) -> None:
        """A photo's digest alone puts it in a set's range, so no photo joins one after it has been trained on."""
        files = self._free_files(tables) - self._kept_for_the_other_use(name)
        ranked = sorted(((int(digest[:8], 16) / 2**32 - _RANGE_STARTS[name]) % 1, digest) for digest in files)
        count = _bounded(sum(position < SHARE_SET_ASIDE for position, _ in ranked))
        # Half stay in training, unless the set is a part's and all that a model still lacks.
        for_a_part = name in (VALID_CAPTIONS, VALID_TRANSLATIONS) and "valid" in self.sets
        if len(ranked) - count >= (1 if for_a_part else count + self._files_set_aside):
            self._keep(name, self._collect(tables, languages, {digest for _, digest in ranked[:count]}), set_aside=True)
            self._files_set_aside += 0 if name in (VALID_CAPTIONS, VALID_TRANSLATIONS) else count

    def _kept_for_the_other_use(self, name: str) -> set[str]:
        """One model has every target, so a photo that chooses it in one cannot test it in another."""
        sets = (item for other in self._others for item in other.sets.items())
        rivals = (held for own, held in sets if held.has_photos and (own in _CHOOSING) != (name in _CHOOSING))
        return {self._file(place) for held in rivals for place in held.rows}

    def _free_files(self, tables: list[str]) -> set[str]:
        """The digests of the photos that have captions in `tables`, and are not held out."""
        written = (photo for table in tables for photo in self._survey.captioned[table] if photo in self._photos.places)
        places = {self._photos.places[photo] for photo in written}
        return {self._file(place) for place in places if not self.holds_photo(place)}

    def _warn_if_too_few(self, photos: int) -> None:
        if "valid" not in self.sets and not photos:
            target = self._corpus.target
            say(f"warning: no photo has a person's caption in {target!r}, so only `auto` can train, unscored")
            return
        if "valid" not in self.sets:
            need, section = f"`captrans train` needs at least {2 * FEWEST_SET_ASIDE}, to validate on some", "[valid]"
        elif "test" not in self.sets and not self._corpus.test_sets:
            need, section = f"at least {4 * FEWEST_SET_ASIDE} are needed to set some aside for testing", "[test]"
        else:
            return
        have = "1 photo has" if photos == 1 else f"{photos} photos have"
        say(
            f"warning: {have} captions in {self._corpus.target!r}, and {need}. "
            f"Caption more photos, or add {section} to {self._corpus.path}. A useful model takes a few hundred."
        )

    def _collect(self, tables: list[str], languages: tuple[str, ...], digests: set[str]) -> HeldOutSet:
        held = HeldOutSet(languages)
        for source in (source for table in tables for source in self._survey.sources[table]):
            for row in source.rows():
                place = self._photos.places.get(str(row.photo))
                if place is not None and not row.by_machine and self._file(place) in digests:
                    held.add(place, source.languages, row.texts)
        return held

    def _keep(self, name: str, held: HeldOutSet, *, set_aside: bool = False) -> None:
        held.drop_incomplete_rows()
        if not held.rows:
            return
        self.sets[name] = held
        if set_aside:
            self.set_aside.append(name)
        for place in held.rows if held.has_photos else ():
            self._digests.add(self._file(place))
            self._stems.add(parse_name(self._photos.names[place]).stem)
            if on_flickr := flickr_id(self._photos.names[place]):
                self._flickr_ids.add(on_flickr)


def _bounded(count: int) -> int:
    return max(FEWEST_SET_ASIDE, min(MOST_SET_ASIDE, count))
