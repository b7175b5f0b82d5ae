"""Train a captioner, stage by stage. After a stop, the same command goes on."""

import argparse
import re
import shlex
from pathlib import Path

from fairseq_captrans.cli.shared import add_split, positive, whole_number
from fairseq_captrans.cli.training_options import add_training_options, cluster_of, settings_of
from fairseq_captrans.recipes.methods import METHODS
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.support.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder from `captrans prepare`")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="RUN")
    add_options(parser)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--method", choices=METHODS, help="(default: auto; under --preset paper, joint)")
    parser.add_argument("--seed", type=whole_number, default=Settings.seed, metavar="N")
    parser.add_argument(
        "--reuse", type=Path, action="append", default=[], metavar="RUN", help="take equal stages from this run"
    )
    parser.add_argument("--from", dest="old_run", type=Path, metavar="MODEL", help="start from this run or bundle")
    parser.add_argument("--dry-run", action="store_true", help="print the fairseq commands, and train nothing")
    add_split(parser, "the test set")
    add_training_options(parser)
    several = parser.add_argument_group("several machines")
    several.add_argument("--machines", type=positive, default=1, metavar="N")
    several.add_argument("--machine-rank", type=whole_number, default=0, metavar="N", help="this one's, from 0")
    several.add_argument("--coordinator", metavar="HOST:PORT", help="the address of the machine of rank 0")


def run(arguments: argparse.Namespace) -> None:
    print(train_as_told(arguments, arguments.data, arguments.output))


def train_as_told(arguments: argparse.Namespace, data: Path, output: Path) -> str:
    """Returns what to print: how good the model is; or in a dry run, the commands."""
    from fairseq_captrans.evaluation.verdict import on_autos_choice, stage_scores, unvalidated, verdict_on_each_target
    from fairseq_captrans.stored.manifest import read_manifest
    from fairseq_captrans.training.runner import commands, train

    if arguments.machines > 1 and not re.fullmatch(r".+:\d+", arguments.coordinator or ""):
        raise UserError("several machines need an address to meet at", "Add --coordinator HOST:PORT.")
    if arguments.machine_rank >= arguments.machines:
        raise UserError("--machine-rank counts from 0", "It must be less than --machines.")
    cluster = cluster_of(
        arguments, machines=arguments.machines, machine_rank=arguments.machine_rank, coordinator=arguments.coordinator
    )
    method = arguments.method or ("joint" if arguments.preset == "paper" else Settings.method)
    settings = settings_of(arguments, cluster, method=method, seed=arguments.seed)
    options = {"cluster": cluster, "old_run": arguments.old_run, "user_dir": arguments.user_dir}
    if arguments.dry_run:
        by_stage = commands(data, output, settings, **options)
        return "\n".join(f"# {stage}\n{_as_typed(command)}" for stage, command in by_stage.items())
    results = train(data, output, settings, reuse=arguments.reuse, **options)
    if "valid" not in read_manifest(data).pooled().tables:
        return unvalidated(output, data) if arguments.machine_rank == 0 else ""
    scores = stage_scores(output, data, results)
    if arguments.machine_rank > 0:
        return scores
    more = on_autos_choice(output, data) if method == "auto" else []
    return "\n\n".join([verdict_on_each_target(output, arguments.split), scores, *more])


def _as_typed(command: list[str]) -> str:
    return shlex.join(["fairseq-train", *command[3:]] if command[1:3] == ["-m", "fairseq_cli.train"] else command)
