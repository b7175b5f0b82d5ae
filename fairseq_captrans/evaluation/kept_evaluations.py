"""A run's evaluations, kept in `RUN/evaluations/` because decoding and METEOR are slow."""

from __future__ import annotations

import hashlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from fairseq_captrans.decoding.options import DEFAULT_SEARCH, Search
from fairseq_captrans.evaluation.basis import Basis
from fairseq_captrans.evaluation.held_out import Evaluation, evaluate, find_data, warn_of_other_data
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.inference.loading import load_model, model_digest
from fairseq_captrans.metrics.controls import Control
from fairseq_captrans.metrics.scores import Scores, with_missing_scores, without_java
from fairseq_captrans.stored.bundle import is_bundle
from fairseq_captrans.stored.manifest import Manifest, read_manifest
from fairseq_captrans.stored.run_folder import EVALUATIONS, locate_data, read_run_record
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import file_digest, read_record, write_record
from fairseq_captrans.support.progress import say
from fairseq_captrans.support.release import release

FORMAT = "captrans-evaluation"
VERSION = 1


def evaluate_run(
    run: Path,
    split: str = "valid",
    *,
    data_path: Path | None = None,
    search: Search = DEFAULT_SEARCH,
    quick: bool = False,
) -> Evaluation:
    """What `evaluate` gives. The model decodes only if no kept evaluation has the same inputs."""
    if is_bundle(run):  # it is handed on, and must not gather the references of whoever scores it
        return evaluate(load_model(run, search.language), split, data_path=data_path, search=search, quick=quick)
    checkpoint, (data, own_fingerprint) = model_digest(run), data_of(run, data_path)
    manifest = read_manifest(data)
    inputs = {
        "checkpoint": checkpoint,
        "split": split,
        "data_fingerprint": manifest.fingerprint,  # covers the photos and their encoder
        "references": _references_digest(data, manifest),
        "search": search.key,
        "release": release(),
    }

    has_own_file = search.language and manifest.other_targets
    path = run / EVALUATIONS / (f"{split}.{search.language}.json" if has_own_file else f"{split}.json")
    result = kept = _read(path, inputs)
    if kept and manifest.fingerprint != own_fingerprint:
        warn_of_other_data(data, split)
    if result is None:
        result = evaluate(load_model(run, search.language), split, data_path=data, search=search, quick=quick)
    elif not quick:
        captions = [caption.caption for caption in result.captions]
        scores = with_missing_scores(result.scores, captions, result.references, result.language, result.letters)
        result = replace(result, scores=scores)
    if result != kept:
        _write(path, inputs, result)
    # What is printed does not depend on what happens to be kept.
    return replace(result, scores=without_java(result.scores)) if quick else result


def data_of(run: Path, data_path: Path | None) -> tuple[Path, str]:
    """The data on which to score a run or bundle, and the fingerprint of the data that it was trained on."""
    if record := read_run_record(run):
        own = locate_data(run, Path(record.data), record.data_fingerprint)
        return find_data(data_path, own), record.data_fingerprint
    trained = load_model(run)  # only its checkpoint knows its data
    return find_data(data_path, trained.data), trained.text.manifest.fingerprint


def own_evaluations(run: Path) -> set[str]:
    """The name of their folder, unless someone keeps other files in it."""
    return {EVALUATIONS} if all(map(_is_record, (run / EVALUATIONS).glob("*"))) else set()


def _is_record(path: Path) -> bool:
    return path.is_file() and FORMAT.encode() in path.read_bytes()


def _references_digest(data: Path, manifest: Manifest) -> str:
    """The fingerprint dates from `prepare`, and would miss a reference corrected since."""
    files = [data / table.references_file for table in manifest.all_tables()]
    return hashlib.sha256("".join(file_digest(file) for file in files if file.is_file()).encode()).hexdigest()


def _read(path: Path, inputs: dict[str, Any]) -> Evaluation | None:
    """None for a record that is absent, stale, damaged or newer: each can be made again."""
    try:
        fields = read_record(path, FORMAT, VERSION)
        if fields.pop("inputs") != inputs:
            return None
        captions = [Caption(**caption) for caption in fields.pop("captions")]
        blind = {name: Control(**control) for name, control in fields.pop("controls").items()}
        scores, basis = Scores(**fields.pop("scores")), Basis(**fields.pop("basis"))
        return Evaluation(captions=captions, scores=scores, controls=blind, basis=basis, **fields)
    except (OSError, UserError, KeyError, TypeError, AttributeError):
        return None


def _write(path: Path, inputs: dict[str, Any], evaluation: Evaluation) -> None:
    try:
        if path.exists() and not _is_record(path):
            say(f"warning: {path} is not a record of captrans, so this evaluation is not kept; move that file away")
        else:
            fields = asdict(replace(evaluation, captions=[]))
            fields["captions"] = [caption.as_json() for caption in evaluation.captions]
            write_record(path, FORMAT, VERSION, {"inputs": inputs, **fields})
    except OSError as error:
        say(f"warning: this evaluation cannot be kept in {path.parent}: {error.strerror}")
