import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.evaluation.advice import advice
from fairseq_captrans.evaluation.rivals import rivals
from fairseq_captrans.formats.results import Caption
from fairseq_captrans.metrics.scores import cider
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.stored.teachers import CreditedTeacher
from tests.helpers import write_lines
from tests.workflows.test_teaching import CAPTIONS, COLOURS, HEAD, Folder


def test_each_rival_is_scored_beside_the_model_on_the_photos_that_it_captioned(tmp_path):
    data, references = Folder(tmp_path).data, [[f"Es ist {word}."] for word in COLOURS.values()]
    prepare(write_lines(tmp_path / "corpus.toml", HEAD, CAPTIONS), data)
    (data / "valid.teachers.json").write_text(json.dumps({"0": "Nichts.", "2": "Nichts."}))
    manifest = read_manifest(data)
    replace(manifest, files=[*manifest.files, "valid.teachers.json"]).write(data)
    captions = [Caption(text, None, 0.0) for text in ("Es ist rot.", "Es ist grün.", "Es ist blau.")]

    nearest, teachers = rivals(
        data, SimpleNamespace(captions=captions, references=references, language="de", letters="")
    )
    assert nearest.cider == pytest.approx(cider([own for (own,) in references], references, "de"))
    assert (nearest.photos, nearest.lead, teachers.photos, teachers.cider) == (3, (0, 0), 2, 0)
    assert teachers.lead[0] > 0
    assert "too few photos to tell" in str(teachers)


@pytest.mark.parametrize(
    ("tables", "roles", "step"),
    [
        ("target_captions", "", "more photos"),
        ("target_captions translated_captions", "neighbours", "a describer"),
        ("triplets pivot_captions translations", "", "a pretrained translator"),
        ("target_captions translated_captions", "describer translator", "more captions in 'de'"),
    ],
)
def test_the_advice_names_what_the_data_lacks(tiny_data, tables, roles, step):
    manifest = read_manifest(tiny_data)
    manifest = replace(manifest, tables=dict.fromkeys(tables.split(), manifest.tables["triplets"]))
    used, helps = advice(manifest, [CreditedTeacher(role, f"the {role}", None, 1) for role in roles.split()])
    assert helps.startswith(f"What would help most: {step}")
    assert used.count("40 ") == len(tables.split())
    assert all(role in used for role in roles.split())


def test_english_is_advised_no_translator(tiny_data):
    manifest = read_manifest(tiny_data)
    tables = dict.fromkeys(["target_captions", "translated_captions"], manifest.tables["triplets"])
    english = replace(manifest, pivot="de", target="en", tables=tables)
    _, helps = advice(english, [CreditedTeacher("neighbours", "", None, 1)])
    assert ("a describer" in helps, "translator" in helps) == (True, False)


def test_english_texts_that_no_photo_took_are_pointed_out(tiny_data):
    manifest = read_manifest(tiny_data)
    tables = dict.fromkeys(["pivot_captions", "texts"], manifest.tables["triplets"])
    assert "[[uncaptioned]]" in advice(replace(manifest, pivot="de", target="en", tables=tables), [])[1]
    assert "[[uncaptioned]]" not in advice(replace(manifest, tables=tables), [])[1]
