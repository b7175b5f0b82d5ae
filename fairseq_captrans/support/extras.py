"""What to say when a package of one of the optional extras is missing."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.util import find_spec

from fairseq_captrans.support.errors import UserError


def how_to_install(extra: str) -> str:
    return f"Install the extra with `pip install 'fairseq-captrans[{extra}]'`."


def require_extra(extra: str, packages: Iterable[str], needed_by: str) -> None:
    if missing := [name for name in packages if not find_spec(name)]:
        raise UserError(f"{needed_by} needs packages that are missing: {', '.join(missing)}", how_to_install(extra))
