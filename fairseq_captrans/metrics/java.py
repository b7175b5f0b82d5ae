"""Running the jars that pycocoevalcap ships."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Sequence

from babel.core import get_global

from fairseq_captrans.text.words import base_language


class Unavailable(Exception):
    """A metric cannot be computed here. The message says why."""


def jar_language(code: str) -> str:
    """The jars know a language only by its two letters: the "de" of "deu" and of "de-CH"."""
    base = base_language(code)
    base = base_language(get_global("language_aliases").get(base, base))
    return "no" if base in ("nb", "nn") else base


def find_java() -> str:
    java = shutil.which("java")
    if java is None:
        raise Unavailable("it needs Java, and there is no `java` on the PATH")
    return java


def run_java(arguments: Sequence[str], *, memory: str) -> subprocess.CompletedProcess[str]:
    # The jars read and print numbers in the user's locale, and text in its encoding.
    neutral = ("-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8")
    command = [find_java(), f"-Xmx{memory}", *neutral, *arguments]
    try:
        return subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    except OSError as error:
        raise Unavailable(f"{command[0]} does not start ({error.strerror})") from error


def failure(result: subprocess.CompletedProcess[str]) -> Unavailable:
    """For a jar that gave no score. Its exception says more than the progress lines before it."""
    lines = result.stderr.strip().splitlines() or [f"status {result.returncode}, and no score in its output"]
    cause = next((line for line in lines if re.search(r"\w(Exception|Error)\b", line)), lines[-1])
    return Unavailable(f"the jar failed ({cause.strip()})")
