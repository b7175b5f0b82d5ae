"""The feature stores behind a corpus."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from fairseq_captrans.corpus.config import Corpus
from fairseq_captrans.corpus.names import PhotoIndex
from fairseq_captrans.corpus.survey import Survey
from fairseq_captrans.errors import UserError
from fairseq_captrans.progress import say
from fairseq_captrans.vision.encoders import DEFAULT_ENCODER
from fairseq_captrans.vision.extract import extract_features
from fairseq_captrans.vision.photos import content_digest, find_photos
from fairseq_captrans.vision.store import FeatureStore


def gather_stores(corpus: Corpus, survey: Survey) -> list[FeatureStore]:
    """The stores that the corpus names, then one for each of its photo folders, extracted now unless it is cached."""
    stores = [FeatureStore(path) for path in corpus.features]
    encoder = corpus.encoder or (stores[0].encoder if stores else DEFAULT_ENCODER)
    _check_alike(stores, encoder)
    if corpus.photos:
        _check_names_before_extracting(corpus, survey, stores)
    for folder in corpus.photos:
        cached = cache_path(folder, encoder)
        for failure in extract_features([folder], cached, encoder, keep_others=False).failures:
            say(f"warning: {failure.path}: {failure.problem}")
        stores.append(FeatureStore(cached))
    _check_alike(stores, encoder)
    return stores


def cache_path(folder: Path, encoder: str) -> Path:
    system_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("CAPTRANS_CACHE") or system_cache / "fairseq-captrans")
    return cache / f"{encoder}-{hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]}.h5"


def _check_names_before_extracting(corpus: Corpus, survey: Survey, stores: list[FeatureStore]) -> None:
    """Extraction can take an hour, and a mistyped name should not have to wait for it."""
    photos = list(find_photos(corpus.photos))
    names = [photo.name for photo in photos] + [name for store in stores for name in store.names]
    stored = [digest for store in stores for digest in store.digests]

    def digest(place: int) -> str:
        return content_digest(photos[place].path) if place < len(photos) else stored[place - len(photos)]

    survey.match_photos(PhotoIndex(names, digest), drop_missing=corpus.drop_missing_photos)


def _check_alike(stores: list[FeatureStore], encoder: str) -> None:
    for store in stores:
        remedy = f"One model reads one kind of features. Extract these again: `captrans features --encoder {encoder}`."
        if store.width != stores[0].width:
            problem = f"these features have width {store.width}, but those of {stores[0].path} have {stores[0].width}"
            raise UserError(problem, remedy, store.path)
        if store.encoder != encoder:
            problem = f"these features (width {store.width}) come from the encoder {store.encoder!r}, not {encoder!r}"
            raise UserError(problem, remedy, store.path)
