"""What the plugin changes in the process of a fairseq command. A program that only imports fairseq is left alone."""

from __future__ import annotations

import gc
import os
import sys
from types import TracebackType

from fairseq_captrans.fairseq_commands.reporting import report_events
from fairseq_captrans.fairseq_commands.resuming import make_training_resumable
from fairseq_captrans.fairseq_commands.saving import save_checkpoints_atomically
from fairseq_captrans.support.errors import EXIT_USER_ERROR, UserError
from fairseq_captrans.support.hardware import keep_freed_memory
from fairseq_captrans.support.lifeline import hold_lifeline


def harden() -> None:
    _report_user_errors_briefly()
    save_checkpoints_atomically()
    keep_freed_memory()
    for name in ("fairseq_cli.train", "__main__"):  # the second under `python -m`
        if hasattr(sys.modules.get(name), "validate_and_save"):
            make_training_resumable(sys.modules[name])
            report_events(sys.modules[name])
    hold_lifeline()
    gc.freeze()  # or each full collection, and the exit, would walk through all that torch and fairseq imported


def _report_user_errors_briefly() -> None:
    os.environ["HYDRA_FULL_ERROR"] = "1"  # or hydra reports errors itself, by a call that Python 3.10 broke
    usual = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, FloatingPointError):
            remedy = "The best checkpoint so far is intact. Start a new run with a lower --lr."
            error = UserError("the loss is no longer finite", remedy)
        if not isinstance(error, UserError):
            usual(kind, error, traceback)
            return
        print(f"error: {error}", file=sys.stderr)
        sys.exit(EXIT_USER_ERROR)

    sys.excepthook = report
