"""From a model to its graph."""

from __future__ import annotations

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr

import onnx
from torch import Tensor

from fairseq_captrans.decoding.pivot import System, best_informed
from fairseq_captrans.export.graph import bans, networks
from fairseq_captrans.export.graph.assembly import Stage, assemble
from fairseq_captrans.support.errors import UserError, first_line


def search_graph(systems: Sequence[System], features: Tensor) -> onnx.ModelProto:
    """What `decoding.pivot.decode` does for one photo. `features` (R, D) are those of any photo."""
    captioners = [
        System(system.captioner, vocabulary=system.pivot_vocabulary, weight=system.weight)
        for system in systems
        if system.captioner
    ]
    with _quiet():
        first = _stage(captioners, features) if captioners else None
        return assemble(_stage(systems, features), first, features.shape)


def _stage(systems: Sequence[System], features: Tensor) -> Stage:
    try:
        graphs = networks.trace(systems, features)
    except Exception as error:  # a plugin's network may do anything
        cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
        problem = f"this model's networks cannot be converted to ONNX ({first_line(cause)})"
        raise UserError(problem, "Export a bundle, with --format bundle.") from error
    vocabulary = best_informed(system.vocabulary for system in systems)
    assert vocabulary is not None
    return graphs, bans.tables(vocabulary)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the optimiser tell of every pass, and print the whole graph when they fail."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
