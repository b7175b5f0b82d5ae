"""Arguments that several commands have."""

from __future__ import annotations

import argparse
from contextlib import suppress
from pathlib import Path

from fairseq_captrans.decoding.options import Search, search_from_flags
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.precision import PRECISIONS

# The further options of `Search` that are flags of the same name: each one's type, placeholder and help.
_SEARCH_FLAGS: dict[str, tuple[type, str, str]] = {
    "no_repeat_ngram_size": (int, "N", "repeat no run of N tokens"),
    "pivots": (int, "N", "translate N pivot sentences, and take the caption that agrees best with the others"),
    "prefix": (str, "TEXT", "begin every caption with these words"),
    "temperature": (float, "X", "above 1, unlikely words gain (default: 1)"),
    "sampling_topk": (int, "N", "draw each word among the N likeliest"),
    "sampling_topp": (float, "X", "draw each word among the fewest whose probabilities add up to X"),
    "seed": (int, "N", "another seed draws other captions (default: 1)"),
    "diverse_beam_groups": (int, "N", "divide the beam into N groups that avoid each other's words"),
    "diverse_beam_strength": (float, "X", "what another group's word costs (default: 0.5)"),
    "diversity_rate": (float, "X", "a hypothesis's n-th best next word costs n times X"),
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def whole_number(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**30:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to {2**30 - 1}")
    return int(text)


def share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0 and at most 1")


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def add_address(parser: argparse.ArgumentParser, port: int) -> None:
    help = "any but a loopback address makes requests need a token, which CAPTRANS_TOKEN sets (default: %(default)s)"
    parser.add_argument("--host", default="127.0.0.1", help=help)
    help = "0 takes any free port (default: %(default)s)"
    parser.add_argument("--port", type=_port, default=port, metavar="N", help=help)


def add_beam(parser: argparse.ArgumentParser, default: int = Search.beam_size) -> None:
    parser.add_argument("--beam", type=positive, default=default, metavar="N", help="beam size (default: %(default)s)")


def add_language(parser: argparse.ArgumentParser) -> None:
    help = "of a model with several targets, the one to write (default: its first)"
    parser.add_argument("--lang", dest="language", metavar="CODE", help=help)


def add_search(parser: argparse.ArgumentParser) -> None:
    """The options of a model of our own, which `search_of` gathers."""
    add_language(parser)
    add_beam(parser)
    for flag, help in [
        ("--ban-repeats", "repeat no phrase of three words"),
        ("--ban-unfinished", "end no caption on a word like 'the'"),
    ]:
        parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=f"{help} (default: the model's choice)")
    group = parser.add_argument_group("other ways to search")
    group.add_argument("--sampling", action="store_true", help="draw --beam captions, and take the likeliest of them")
    for name, (kind, metavar, help) in _SEARCH_FLAGS.items():
        flag, default = f"--{name.replace('_', '-')}", getattr(Search, name)
        group.add_argument(flag, type=kind, default=default, metavar=metavar, help=help)


def search_of(arguments: argparse.Namespace) -> Search:
    names = "language", "ban_repeats", "ban_unfinished", "sampling", *_SEARCH_FLAGS
    return search_from_flags(beam_size=arguments.beam, **{name: getattr(arguments, name) for name in names})


def add_teacher(parser: argparse.ArgumentParser, sent: str) -> None:
    help = "a Hugging Face name or folder, a run or bundle, or openai:NAME with --url"
    parser.add_argument("--teacher", required=True, metavar="NAME", help=help)
    parser.add_argument("--url", metavar="URL", help=f"for openai:NAME, the server's base URL; {sent} are sent there")


def check_teacher(arguments: argparse.Namespace) -> None:
    from fairseq_captrans.teachers.chat import SERVER_PREFIX

    if arguments.url and not arguments.teacher.startswith(SERVER_PREFIX):
        remedy = f"For the server's model, write --teacher {SERVER_PREFIX}{arguments.teacher}; or else leave --url out."
        raise UserError("--url is given, but this teacher would run on this machine", remedy)


def add_photos(parser: argparse.ArgumentParser) -> None:
    help = "- reads names from standard input"
    parser.add_argument("photos", nargs="*", type=Path, metavar="PHOTO_OR_DIR", help=help)


def add_sidecar(parser: argparse.ArgumentParser, help: str, default: str | None = None) -> None:
    parser.add_argument("--sidecar", choices=("xmp", "txt"), default=default, help=help)
    help = "full is dog.jpg.xmp, and stem dog.xmp (default: the sidecar that is there, or else dog.jpg.xmp and dog.txt)"
    parser.add_argument("--sidecar-name", choices=("full", "stem"), help=help)


def add_precision(parser: argparse.ArgumentParser) -> None:
    help = "of the photo encoder: auto is the fastest here, and fp32 is exact (default: %(default)s)"
    parser.add_argument("--precision", choices=PRECISIONS, default="auto", help=help)


def add_user_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user-dir", type=Path, metavar="DIR", help="a fairseq plugin that builds on this one")


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, metavar="DATA", help="where the prepared data is, if it has moved")


def add_held_out_set(parser: argparse.ArgumentParser) -> None:
    add_split(parser)
    add_data(parser)


def add_split(parser: argparse.ArgumentParser, default: str = "valid, led by CIDEr on the test set") -> None:
    help = f"score only this set: valid, test or a named one (default: {default})"
    parser.add_argument("--split", metavar="NAME", help=help)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, with unrounded scores")


def add_output(parser: argparse.ArgumentParser, help: str, default: Path | None = None, also: str = "") -> None:
    """`also` tells what else --overwrite replaces."""
    parser.add_argument("-o", "--output", type=_output_file, default=default, metavar="FILE", help=help)
    parser.add_argument(
        "--overwrite", action="store_true", help=f"replace FILE even if captrans did not write it{also}"
    )


def _output_file(text: str) -> Path:
    if text == "-":
        raise argparse.ArgumentTypeError("- would be a file of that name; for standard output, write /dev/stdout")
    return Path(text)
