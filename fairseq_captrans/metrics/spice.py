"""SPICE for English, from the jar that pycocoevalcap ships and the user's copy of Stanford CoreNLP.

pycocoevalcap's wrapper downloads CoreNLP unasked and writes into its own folder, so the jar is called directly.
"""

from __future__ import annotations

import json
import os
import re
import statistics
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pycocoevalcap.spice import spice as wrapper

from fairseq_captrans.metrics.java import Unavailable, failure, find_java, jar_language, run_java

JAR = Path(wrapper.__file__).with_name(wrapper.SPICE_JAR)
CORENLP_JARS = ("stanford-corenlp-3.6.0.jar", "stanford-corenlp-3.6.0-models.jar")


def spice(captions: Sequence[str], references: Sequence[Sequence[str]], language: str) -> tuple[float, str | None]:
    """The mean F-score, times 100, of text that is in plain form already; and a note if it is rounded."""
    if jar_language(language) != "en":
        raise Unavailable("its parser reads only English")
    find_java()
    class_path = os.pathsep.join(map(str, [JAR, *_find_corenlp()]))
    photos = enumerate(zip(captions, references, strict=True))
    items = [{"image_id": photo, "test": caption, "refs": list(texts)} for photo, (caption, texts) in photos]
    with tempfile.TemporaryDirectory() as folder:
        given, scored = Path(folder, "captions.json"), Path(folder, "scores.json")
        given.write_text(json.dumps(items), encoding="utf-8")
        # No -cache: its serialiser fails from Java 16 on.
        result = run_java(
            ["-cp", class_path, "edu.anu.spice.SpiceScorer", str(given), "-out", str(scored)], memory="8G"
        )
        with suppress(OSError, ValueError):
            scores = json.loads(scored.read_text(encoding="utf-8"))
            return 100 * statistics.fmean(score["scores"]["All"]["f"] for score in scores), None
    # The jar writes that file through JavaScript, which Java 15 dropped. It prints a summary before it fails there.
    if found := re.search(r"f-score:\s+(\d\.\d+) \(SPICE metric\)", result.stdout):
        return round(100 * float(found[1]), 1), "to one decimal: the jar gives more only on Java 8 to 14"
    raise failure(result)


def _find_corenlp() -> list[Path]:
    """In CORENLP_HOME, or else where pycocoevalcap's own download puts it."""
    home = os.environ.get("CORENLP_HOME")
    for folder in [*([Path(home)] if home else []), JAR.with_name("lib")]:
        jars = [folder / name for name in CORENLP_JARS]
        if all(jar.is_file() for jar in jars):
            return jars
    if home:
        lacking = next(name for name in CORENLP_JARS if not Path(home, name).is_file())
        raise Unavailable(f"CORENLP_HOME is {home}, which has no {lacking}")
    raise Unavailable("it needs Stanford CoreNLP 3.6.0; set CORENLP_HOME to the folder with its jars")
