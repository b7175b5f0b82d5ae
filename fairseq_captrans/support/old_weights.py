"""Files of weights from before torch 1.6, which the newest torches read only if they may run code."""

from __future__ import annotations

from pathlib import Path

from fairseq_captrans.support.errors import UserError

_BEGINNING = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"  # of that format's magic number, pickled


def explain_old_format(error: Exception, path: Path) -> None:
    """Raises if that format is why `torch.load` failed."""
    if "zipfile format" not in str(error):
        return
    with path.open("rb") as file:
        if file.read(len(_BEGINNING)) == _BEGINNING:
            problem = "this is in the format from before torch 1.6, which the installed torch cannot read safely"
            remedy = 'If you trust it, convert it: torch.save(torch.load(FILE, "cpu", weights_only=False), NEW_FILE).'
            raise UserError(problem, remedy, path) from error
