"""Train and compare every row of a table of experiments. After a stop, the same command goes on."""

import argparse
from pathlib import Path

from fairseq_captrans.cli.shared import add_language, add_split, positive
from fairseq_captrans.cli.training_options import add_training_options, cluster_of, settings_of
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.evaluation.comparison_formats import FORMATS, render
from fairseq_captrans.support.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="wu, ablation, weights, gu, or a TOML file of your own")
    parser.add_argument("corpus", type=Path, metavar="corpus.toml")
    parser.add_argument("work", type=Path, metavar="WORK", help="the folder for the data and the runs")
    parser.add_argument("--rows", nargs="+", metavar="NAME", help="only these; the first is the baseline")
    parser.add_argument("--seeds", type=positive, metavar="N", help="for every row (default: as the table says)")
    parser.add_argument("--share", nargs="+", default=[], metavar="STAGE", help="train these once for all seeds")
    add_split(parser)
    add_language(parser)
    parser.add_argument("--format", choices=FORMATS, default="text", help="(default: %(default)s)")
    add_training_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from fairseq_captrans.evaluation.comparison import compare
    from fairseq_captrans.workflows.reproduce import lay_out, train_all
    from fairseq_captrans.workflows.table_file import read_table

    known = {row.name: row for row in read_table(arguments.table)}
    for name in set(arguments.rows or ()) - known.keys():
        raise UserError(f"this table has no row {name!r}", f"Its rows are: {', '.join(known)}.")
    rows = [known[name] for name in dict.fromkeys(arguments.rows or known)]
    rows = [row.model_copy(update={"seeds": arguments.seeds or row.seeds}) for row in rows]
    cluster = cluster_of(arguments)
    experiments = lay_out(
        rows,
        arguments.corpus,
        arguments.work,
        settings_of(arguments, cluster),
        split=arguments.split or "valid",
        language=arguments.language,
        shared_stages=arguments.share,
    )
    train_all(experiments, cluster, arguments.user_dir)
    runs, search = [experiment.run for experiment in experiments], Search(language=arguments.language)
    print(render(compare(runs, split=arguments.split, search=search), arguments.format))
