"""The `captrans` command. Each subcommand is a module that imports its heavy parts only when it runs."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence

from fairseq_captrans.cli import (
    caption,
    compare,
    demo,
    describe,
    ensemble,
    evaluate,
    export,
    features,
    init,
    learn,
    prepare,
    report,
    reproduce,
    review,
    score,
    serve,
    sidecars,
    train,
    translate,
)
from fairseq_captrans.support.errors import EXIT_USER_ERROR, UserError
from fairseq_captrans.support.release import release
from fairseq_captrans.support.threads import spin_briefly

COMMANDS = (
    *(demo, learn, init, features, describe, translate, prepare, train, ensemble),
    *(caption, review, sidecars, serve, evaluate, score, compare, report, export, reproduce),
)


def main(argv: Sequence[str] | None = None) -> int:
    spin_briefly()
    words = list(sys.argv[1:] if argv is None else argv)
    fairseq_flags = []
    # argparse would not keep fairseq's flags apart from the command's own.
    if words[:1] in (["learn"], ["train"], ["reproduce"], ["review"]) and "--" in words:
        words, fairseq_flags = words[: words.index("--")], words[words.index("--") + 1 :]
    arguments = _parse(words, argparse.Namespace(fairseq_flags=fairseq_flags))
    if isinstance(sys.stdout, io.TextIOWrapper):  # whatever the locale; a file's name may be in no encoding at all
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    # SIGTERM unwinds as Ctrl-C does, so that child processes are stopped and scratch files removed.
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        if getattr(arguments, "user_dir", None):
            from fairseq_captrans.inference.plugins import import_plugin

            import_plugin(arguments.user_dir)
        return arguments.run(arguments) or 0
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
    except BrokenPipeError:  # as under `| head`; Python would complain once more when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        remedy = "Check the path, its permissions and the free space, then repeat the command."
        print(f"error: {UserError(error.strerror or str(error), remedy, error.filename)}", file=sys.stderr)
    except KeyboardInterrupt:
        print("\nStopped.", file=sys.stderr)
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, usual)
    return EXIT_USER_ERROR


def _parse(words: list[str], arguments: argparse.Namespace) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="captrans", description="Caption photos in languages with few captions.")
    parser.add_argument("--version", action="version", version=f"fairseq-captrans {release()}")
    subparsers = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for command in COMMANDS:
        name = command.__name__.rpartition(".")[2]
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    if words and words[0] in subparsers.choices:  # options may stand among the photos or runs
        if "--" in words:  # which this way of parsing overlooks. What follows are paths, and "./" keeps them so
            at = words.index("--")
            words = words[:at] + [f"./{word}" if word.startswith("-") else word for word in words[at + 1 :]]
        return subparsers.choices[words[0]].parse_intermixed_args(words[1:], arguments)
    return parser.parse_args(words, arguments)
