"""A stand-in `java` answers as SPICE's jar does, since CoreNLP is a download of its own."""

import json
import shutil

import pytest

from fairseq_captrans.metrics import spice
from fairseq_captrans.metrics.scores import score_captions

CAPTIONS, REFERENCES = ["A dog runs.", "Two cats"], [["A brown dog!", "It runs"], ["Cats, asleep"]]
SUMMARY = r"printf 'All tuples\n  f-score:\t0.286 (SPICE metric)\n  precision:\t0.333\n'"
SCORES = json.dumps([{"image_id": photo, "scores": {"All": {"f": f}}} for photo, f in enumerate([4 / 7, 0])])


def result(language="en"):
    scores = score_captions(CAPTIONS, REFERENCES, language)
    assert scores.values["CIDEr"] > 0  # the others come regardless
    return scores.values["SPICE"], scores.notes.get("SPICE")


@pytest.fixture
def corenlp(tmp_path, monkeypatch):
    (tmp_path / "corenlp").mkdir()
    for name in spice.CORENLP_JARS:
        (tmp_path / "corenlp" / name).touch()
    monkeypatch.setenv("CORENLP_HOME", str(tmp_path / "corenlp"))
    return tmp_path / "corenlp"


@pytest.fixture
def java(tmp_path, monkeypatch):
    """Installs a `java` that records its class path and input, and then runs `script` with its output file in $4."""
    copy = shutil.which("cp")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(spice, "JAR", tmp_path / "spice.jar")  # away from any CoreNLP beside the real one

    def install(script):
        (tmp_path / "java").write_text(
            '#!/bin/sh\nwhile [ "$1" != -cp ]; do [ $# = 0 ] && exit 1; shift; done\n'
            f'echo "$2" > "{tmp_path}/class_path"; shift 2; {copy} "$2" "{tmp_path}/input"\n{script}\n'
        )
        (tmp_path / "java").chmod(0o755)

    return install


def test_spice_is_the_mean_f_score_over_plain_text(java, corenlp, tmp_path):
    java(f"{SUMMARY}; echo '{SCORES}' > \"$4\"")
    assert result() == (pytest.approx(200 / 7), None)
    assert json.loads((tmp_path / "input").read_text()) == [
        {"image_id": 0, "test": "a dog runs", "refs": ["a brown dog", "it runs"]},
        {"image_id": 1, "test": "two cats", "refs": ["cats asleep"]},
    ]
    assert f"{corenlp}/stanford-corenlp-3.6.0-models.jar" in (tmp_path / "class_path").read_text().strip().split(":")


def test_a_java_without_javascript_gives_the_printed_score(java, corenlp):
    java(f'{SUMMARY}; : > "$4"; echo java.lang.NullPointerException >&2; exit 1')
    score, note = result()
    assert score == 28.6
    assert "one decimal" in note


def test_each_obstacle_is_named(java, corenlp, monkeypatch, tmp_path):
    def reason(language="en"):
        score, note = result(language)
        assert score is None
        return note

    assert "only English" in reason("de")
    assert "no `java`" in reason()
    java("echo Parsing >&2; echo java.lang.OutOfMemoryError: heap >&2; echo ' at Parser' >&2; exit 1")
    assert "the jar failed (java.lang.OutOfMemoryError: heap)" in reason()
    (tmp_path / "java").write_bytes(b"\0")
    assert "does not start" in reason()
    (corenlp / "stanford-corenlp-3.6.0-models.jar").unlink()
    assert f"{corenlp}, which has no stanford-corenlp-3.6.0-models.jar" in reason()
    monkeypatch.delenv("CORENLP_HOME")
    assert "set CORENLP_HOME" in reason()
