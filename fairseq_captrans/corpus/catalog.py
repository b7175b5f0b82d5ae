"""The photos of a corpus: matching the names that its files use, and getting their features."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.corpus.survey import Survey
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.vision.encoder_names import DEFAULT_ENCODER, is_imported
from fairseq_captrans.vision.extract import update_store
from fairseq_captrans.vision.feature_cache import cache_path
from fairseq_captrans.vision.names import with_box, without_box
from fairseq_captrans.vision.photo_index import IdIndex, PhotoIndex
from fairseq_captrans.vision.photos import Photo, content_digest, find_photos, no_photos
from fairseq_captrans.vision.store import FeatureStore

_MISSING_REMEDY = (
    "Correct the name, or add its folder to `photos` or its store to `features`. "
    'To leave out training rows without a photo, set missing_photos = "drop".'
)


@dataclass
class Catalog:
    """The photos of all the stores, by their place in one list."""

    stores: list[FeatureStore] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    places: dict[str, int] = field(default_factory=dict)  # by the names that the caption files use
    unreadable: set[str] = field(default_factory=set)  # such names too
    files: dict[int, Photo] = field(default_factory=dict)  # by place, for those that came from a folder

    def features(self, place: int) -> np.ndarray:
        for store in self.stores:
            if place < len(store):
                break
            place -= len(store)
        return store[place]

    def add(self, store: FeatureStore, rows_by_written_name: dict[str, int]) -> None:
        for row in set(rows_by_written_name.values()):
            if not np.isfinite(store[row]).all():
                problem = f"the features of {store.names[row]!r} are not finite"
                raise UserError(problem, "Extract them again, into a new file.", store.path)
        self.places |= {name: len(self.names) + row for name, row in rows_by_written_name.items()}
        self.stores.append(store)
        self.names += store.names
        self.digests += store.digests


def build_catalog(corpus: Corpus, survey: Survey) -> Catalog:
    """Every name is matched before any photo is encoded: that can take an hour, and a typing error should not wait."""
    stores = [FeatureStore(path) for path in corpus.features]
    encoder = corpus.encoder or (stores[0].encoder if stores else DEFAULT_ENCODER)
    _check_alike(stores, encoder)
    if corpus.photos and is_imported(encoder):
        remedy = f"Take out `photos`, and list in `features` the stores from `captrans features --encoder {encoder}`."
        raise UserError(f"{encoder} features are imported, and cannot be made from photos", remedy, corpus.path)
    folders = [list(find_photos([folder])) for folder in corpus.photos]
    matches = _match(corpus, survey, stores, folders)

    catalog = Catalog()
    for store, rows in zip(stores, matches, strict=False):
        catalog.add(store, rows)
    for folder, photos, rows in zip(corpus.photos, folders, matches[len(stores) :], strict=True):
        wanted = {name: _part_of(photos[row], name) for name, row in rows.items()}
        whole = {name: photo for name, photo in wanted.items() if photo.box is None}
        named = set(whole.values())
        if needed := photos if corpus.wants_every_photo else [photo for photo in photos if photo in named]:
            only_for = None if len(needed) == len(photos) else corpus.path / "whole photos"
            _extract(catalog, needed, whole, cache_path(folder, encoder, only_for), encoder)
        if parts := {name: photo for name, photo in wanted.items() if photo.box is not None}:
            _extract(catalog, list(parts.values()), parts, cache_path(folder, encoder, corpus.path), encoder)
    if lost := sorted(name for name in catalog.unreadable if survey.is_held_out(name)):
        raise survey.error_at(lost[0], f"the held-out photo {lost[0]!r} cannot be read", "Replace it, or take it out.")
    _check_alike(catalog.stores, encoder)
    return catalog


def photos_other_than(names: Iterable[str], corpus: Corpus, survey: Survey) -> list[Photo]:
    """Those in the corpus's folders that none of these written names leads to. This encodes nothing."""
    stores = [FeatureStore(path) for path in corpus.features]
    folders, others = [list(find_photos([folder])) for folder in corpus.photos], []
    whole = {name for name in names if without_box(name)[1] is None}
    for photos, rows in zip(folders, _match(corpus, survey, stores, folders)[len(stores) :], strict=True):
        taken = {row for name, row in rows.items() if name in whole}
        others += [photo for row, photo in enumerate(photos) if row not in taken]
    return others


def _match(
    corpus: Corpus, survey: Survey, stores: list[FeatureStore], folders: list[list[Photo]]
) -> list[dict[str, int]]:
    """For each store, then for each folder: the written names that lead there, with their rows."""
    listings = [store.names for store in stores] + [[photo.name for photo in photos] for photos in folders]
    entries = [(origin, row) for origin, names in enumerate(listings) for row in range(len(names))]

    def digest(place: int) -> str:
        origin, row = entries[place]
        return (
            stores[origin].digests[row] if origin < len(stores) else content_digest(folders[origin - len(stores)][row])
        )

    index_class = IdIndex if stores and is_imported(stores[0].encoder) else PhotoIndex
    index = index_class([name for names in listings for name in names], digest)
    for folder in filter(None, (section.folder for section in corpus.sections)):
        if not index.has_folder(folder.rpartition("/")[2]):
            raise UserError(f"no photo lies in a folder {folder!r}", "Correct the key `folder`.", corpus.path)
    matches: list[dict[str, int]] = [{} for _ in listings]
    missing = []
    for name in survey.first_mentions:
        whole, box = without_box(name)
        try:
            place = index.find(name) if box else None
            if place is None and (place := index.find(whole)) is not None and box and entries[place][0] < len(stores):
                raise UserError(f"this row describes a box of {whole!r}", "To crop it, name its folder in `photos`.")
        except UserError as error:
            raise survey.error_at(name, error.problem, error.remedy) from None
        if place is not None:
            matches[entries[place][0]][name] = entries[place][1]
        elif corpus.missing_photos == "refuse" or survey.is_held_out(name):  # dropping that would change the scores
            missing.append(name)
    if corpus.wants_every_photo and not entries:
        raise no_photos(corpus.photos)
    if missing or (survey.first_mentions and not any(matches)):
        first, *others = missing or survey.first_mentions
        more = f", nor {len(others):,} more" if others else ""
        whole = without_box(first)[0]
        raise survey.error_at(first, f"there is no photo {whole!r}{more}{index.why_not(whole)}", _MISSING_REMEDY)
    return matches


def _part_of(photo: Photo, written_name: str) -> Photo:
    _, box = without_box(written_name)
    return photo if box is None else replace(photo, name=with_box(photo.name, box), box=box)


def _extract(catalog: Catalog, photos: Sequence[Photo], wanted: dict[str, Photo], cached: Path, encoder: str) -> None:
    _forget_if_damaged(cached)
    for failure in update_store(photos, cached, encoder, keep_others=False).failures:
        say(f"warning: {failure.path}: {failure.problem}")
    store = FeatureStore(cached)
    rows = {name: row for row, name in enumerate(store.names)}
    catalog.unreadable |= {name for name, photo in wanted.items() if photo.name not in rows}
    catalog.files |= {len(catalog.names) + rows[photo.name]: photo for photo in photos if photo.name in rows}
    catalog.add(store, {name: rows[photo.name] for name, photo in wanted.items() if photo.name in rows})


def _forget_if_damaged(cached: Path) -> None:
    """`DATA` holds a hard link to this file, so what damages one damages both."""
    try:
        if cached.exists():
            FeatureStore(cached)
    except UserError as error:
        if error.__cause__ is None or isinstance(error.__cause__, PermissionError):  # newer, or someone else's
            raise
        say(f"warning: {cached} is damaged, so its photos are encoded again")
        cached.unlink()


def _check_alike(stores: list[FeatureStore], encoder: str) -> None:
    for store in stores:
        remedy = f"One model reads one kind of features. Extract these again: `captrans features --encoder {encoder}`."
        if store.width != stores[0].width:
            problem = f"these features have width {store.width}, but those of {stores[0].path} have {stores[0].width}"
            raise UserError(problem, remedy, store.path)
        if store.encoder != encoder:
            problem = f"these features (width {store.width}) come from the encoder {store.encoder!r}, not {encoder!r}"
            raise UserError(problem, remedy, store.path)
