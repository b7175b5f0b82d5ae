"""Score a run on its validation or test photos, beside what can be scored without seeing them."""

import argparse
import json
from pathlib import Path

from fairseq_captrans.cli.shared import add_held_out_set, add_json, add_output, add_search, add_user_dir, search_of
from fairseq_captrans.formats.output import write_captions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run_folder", type=Path, metavar="RUN")
    add_held_out_set(parser)
    parser.add_argument("--shuffle-photos", action="store_true", help="a control: show each row another row's photo")
    add_output(parser, "also write the captions, as JSON lines")
    add_search(parser)
    add_user_dir(parser)
    add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from fairseq_captrans.evaluation.held_out import evaluate
    from fairseq_captrans.evaluation.kept_evaluations import evaluate_run
    from fairseq_captrans.evaluation.verdict import fair_evaluation, opening
    from fairseq_captrans.inference.loading import load_model
    from fairseq_captrans.support.progress import say
    from fairseq_captrans.support.results_file import results_file

    split, options = arguments.split or "valid", {"data_path": arguments.data, "search": search_of(arguments)}
    lead = None
    if arguments.shuffle_photos:  # a control, which must not be kept as the run's score
        result = evaluate(load_model(arguments.run_folder, arguments.language), split, shuffle_photos=True, **options)
        words = f"A control: each row was shown another row's photo.\n{result.headline()[0]}"
    else:
        result = evaluate_run(arguments.run_folder, split, **options)
        if arguments.split is None and result.basis.chose != 0:
            lead = fair_evaluation(arguments.run_folder, **options)
        words = opening(result, lead, set_was_named=bool(arguments.split))
    if arguments.output:
        with results_file(arguments.output, overwrite=arguments.overwrite) as file:
            write_captions(zip(result.photos, result.captions, strict=True), "jsonl", file)
    if arguments.json:
        print(json.dumps(result.as_json() | {"lead": lead and lead.as_json()}, indent=2))
    else:
        print(f"{words}\n\n{result.as_table()}")
    if not arguments.shuffle_photos and (doubt := (lead and lead.doubt()) or result.doubt()):
        say(f"warning: {doubt}")
