"""Score a run on its validation or test photos."""

import argparse
from pathlib import Path

from fairseq_captrans.cli.shared import add_beam, add_json, add_output, print_scores
from fairseq_captrans.inference.output import write_captions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_folder", type=Path, metavar="RUN")
    parser.add_argument("--split", default="valid", metavar="NAME", help="valid (default) or test")
    parser.add_argument("--data", type=Path, metavar="DATA", help="where the prepared data is, if it has moved")
    parser.add_argument("--shuffle-photos", action="store_true", help="a control: show each row another row's photo")
    add_output(parser, "also write the captions, as JSON lines")
    add_beam(parser)
    add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from fairseq_captrans.cli.results_file import results_file
    from fairseq_captrans.inference.evaluation import evaluate
    from fairseq_captrans.inference.loading import load_run

    result = evaluate(
        load_run(arguments.run_folder),
        arguments.split,
        data_path=arguments.data,
        beam_size=arguments.beam,
        shuffle_photos=arguments.shuffle_photos,
    )
    if arguments.output:
        with results_file(arguments.output, overwrite=arguments.overwrite) as file:
            write_captions(zip(result.photos, result.captions, strict=True), "jsonl", file)
    print_scores(result.scores, as_json=arguments.json)
