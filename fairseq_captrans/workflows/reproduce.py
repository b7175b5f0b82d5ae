"""Training every row of a table, in a folder where all runs share their equal stages."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairseq_captrans.recipes.flags import UserFlags
from fairseq_captrans.recipes.methods import plan
from fairseq_captrans.recipes.stages import Settings, Stage
from fairseq_captrans.stored import manifest as data_manifest
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.stored.run_folder import RECORD, has_trained, read_run_record
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.files import only_writer
from fairseq_captrans.support.progress import say
from fairseq_captrans.training.launch import Cluster
from fairseq_captrans.training.runner import train
from fairseq_captrans.workflows.preparing import prepare_with_teachers
from fairseq_captrans.workflows.table_file import ExperimentRow

SHARED_SEED = 1


@dataclass(frozen=True)
class Experiment:
    data: Path
    run: Path
    settings: Settings


def lay_out(
    rows: Sequence[ExperimentRow],
    corpus: Path,
    work: Path,
    common: Settings,
    *,
    split: str,
    language: str | None = None,
    shared_stages: Sequence[str] = (),
) -> list[Experiment]:
    """Prepare the data, and check every row against it before any of them trains.

    Each of `shared_stages` has one seed for all of a row's seeds, and so is trained once.
    """
    experiments, common_flags = [], UserFlags(common.fairseq_flags)
    all_stages: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        own_corpus = corpus.parent / row.corpus if row.corpus else corpus
        if row.corpus and not own_corpus.is_file():
            say(f"warning: the row {row.name} is left out, since there is no {own_corpus}")
            continue
        data = _prepared(own_corpus, work, split, language)
        settings = replace(common, method=row.method, fairseq_flags=row.flags)
        holdings = {stage.name: stage.holds for stage in _plan(row, data, settings)}
        defining = UserFlags(row.flags).for_every_stage()  # a flag of the table's must not undo what makes the row
        if "seed" in defining | common_flags.for_every_stage():
            raise UserError("--seed would make all of a row's runs the same", "Leave it out; --seeds says how many.")
        settings = replace(settings, fairseq_flags=[*common_flags.words_for(holdings, but=defining), *row.flags])
        stages = _plan(row, data, settings)
        for name, holds in holdings.items():
            all_stages[name].update(holds)

        shared = [stage.name for stage in stages if stage.name in shared_stages]
        pinned = [word for name in shared for word in (f"{name}:", "--seed", str(SHARED_SEED))]
        # With nothing left to vary, more seeds would be copies, and would claim a deviation of 0.
        varies = any(stage.learns and stage.name not in shared for stage in stages)
        for seed in range(1, 1 + (row.seeds if varies else 1)):
            seeded = replace(settings, seed=seed, fairseq_flags=[*settings.fairseq_flags, *pinned])
            experiments.append(Experiment(data, work / "runs" / f"{row.name}-seed{seed}", seeded))
            _check_same_as_earlier(row, experiments[-1])
    common_flags.check_used(all_stages)
    for name in set(shared_stages) - all_stages.keys():
        raise UserError(f"no row has a stage {name!r} to share", f"The stages are: {', '.join(all_stages)}.")
    return experiments


def train_all(experiments: Sequence[Experiment], cluster: Cluster, user_dir: Path | None) -> None:
    for number, experiment in enumerate(experiments, 1):
        run = experiment.run
        say(f"\n== run {number} of {len(experiments)}: {run.name}")
        others = sorted(record.parent for record in run.parent.glob(f"*/{RECORD}") if record.parent != run)
        # A stage with an earlier release's defaults would pass for one of today's.
        train(experiment.data, run, experiment.settings, cluster=cluster, reuse=others, exact=True, user_dir=user_dir)


def _plan(row: ExperimentRow, data: Path, settings: Settings) -> list[Stage]:
    try:
        return plan(data, read_manifest(data), settings)
    except UserError as error:
        raise UserError(f"the row {row.name}: {error.problem}", error.remedy, error.path) from None


def _check_same_as_earlier(row: ExperimentRow, experiment: Experiment) -> None:
    """A run from before a change of flags or of the preset would pass for one of today's seeds."""
    stages = {stage.name: stage.flags for stage in _plan(row, experiment.data, experiment.settings)}
    earlier = read_run_record(experiment.run)
    if earlier and has_trained(experiment.run) and not earlier.has_stages(stages):
        remedy = "Rename that folder, and its equal stages are still reused; or use a new working folder."
        raise UserError(f"this run has other flags than the row {row.name} has now", remedy, experiment.run)


def _prepared(corpus: Path, work: Path, split: str, language: str | None) -> Path:
    """Prepared once, so that all runs see the same data. A changed corpus file is refused, not ignored."""
    if not corpus.is_file():
        raise UserError("no such file", "Give the corpus.toml of the data.", corpus)
    data, digest = work / "data" / corpus.stem, hashlib.sha256(corpus.read_bytes()).hexdigest()
    stamp = data.with_name(f"{data.name}.sha256")
    with only_writer(stamp, wait=True):  # another command may be training other rows
        if not (data / data_manifest.FILE_NAME).exists():
            stamp.write_text(digest)
            prepare_with_teachers(corpus, data)
    if not stamp.is_file() or stamp.read_text() != digest:
        remedy = f"Use a new working folder; or, if the data is the same, delete {data} to prepare it again."
        raise UserError(f"this file is not the one that {data} was prepared from", remedy, corpus)
    if split not in (sets := read_manifest(data, language).held_out_sets()):
        raise UserError(f"there is no held-out set {split!r}", f"Its sets are: {', '.join(sets) or 'none'}.", corpus)
    return data
