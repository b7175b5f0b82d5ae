"""Train a captioner, stage by stage. After a stop, the same command goes on."""

import argparse
import re
from pathlib import Path

from fairseq_captrans.cli.shared import positive, whole_number
from fairseq_captrans.errors import UserError
from fairseq_captrans.recipes.methods import METHODS, Settings
from fairseq_captrans.recipes.presets import PRESETS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Flags after a lone -- go to fairseq-train, in every stage."
    parser.add_argument("data", type=Path, metavar="DATA", help="a folder from `captrans prepare`")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="RUN")
    parser.add_argument("--method", choices=METHODS, default=Settings.method, help="(default: %(default)s)")
    parser.add_argument("--preset", choices=PRESETS, default=Settings.preset, help="(default: %(default)s)")
    parser.add_argument("--seed", type=whole_number, default=Settings.seed, metavar="N")
    parser.add_argument("--max-epoch", type=positive, metavar="N", help="at most this many epochs in every stage")
    parser.add_argument(
        "--reuse", type=Path, action="append", default=[], metavar="RUN", help="take equal stages from this run"
    )
    parser.add_argument("--from", dest="old_run", type=Path, metavar="RUN", help="start from this run's model")
    several = parser.add_argument_group("several devices or machines")
    several.add_argument("--devices", type=positive, metavar="N", help="on each machine (default: every GPU, or 1)")
    several.add_argument("--machines", type=positive, default=1, metavar="N")
    several.add_argument("--machine-rank", type=whole_number, default=0, metavar="N", help="this one's, from 0")
    several.add_argument("--coordinator", metavar="HOST:PORT", help="the address of the machine of rank 0")


def run(arguments: argparse.Namespace) -> None:
    import torch

    from fairseq_captrans.recipes.launch import Cluster
    from fairseq_captrans.recipes.runner import train

    gpus = 0 if "--cpu" in arguments.fairseq_flags else torch.cuda.device_count()
    if gpus and (arguments.devices or 0) > gpus:
        raise UserError(f"this machine has {gpus} GPUs, not {arguments.devices}", "Lower --devices.")
    if arguments.machines > 1 and not re.fullmatch(r".+:\d+", arguments.coordinator or ""):
        raise UserError("several machines need an address to meet at", "Add --coordinator HOST:PORT.")
    if arguments.machine_rank >= arguments.machines:
        raise UserError("--machine-rank counts from 0", "It must be less than --machines.")
    cluster = Cluster(
        devices=arguments.devices or gpus or 1,
        on_gpus=gpus > 0,
        machines=arguments.machines,
        machine_rank=arguments.machine_rank,
        coordinator=arguments.coordinator,
    )
    settings = Settings(
        method=arguments.method,
        preset=arguments.preset,
        seed=arguments.seed,
        max_epoch=arguments.max_epoch,
        ranks=cluster.ranks,
        fairseq_flags=arguments.fairseq_flags,
    )
    results = train(
        arguments.data, arguments.output, settings, cluster=cluster, reuse=arguments.reuse, old_run=arguments.old_run
    )
    for stage, result in results.items():
        print(f"{stage:<12} best validation CIDEr {result['valid_cider']:.1f}")
