import json

import pytest
import yaml

from fairseq_captrans.export.model_card import front_matter


@pytest.fixture
def card(make_run, captrans, tmp_path):
    """That of the stored run, with the given teachers and so many machine-translated captions."""

    def export(teachers=None, translated=0, status=0):
        run = make_run("run", {"method": "x\n---\nlicense: mit"})
        if teachers is not None:
            (run / "teachers.json").write_text(json.dumps({"teachers": teachers}))
        manifest = json.loads((run / "manifest.json").read_text())
        table = manifest["tables"]["pivot_captions"] | {"name": "translated_captions", "rows": translated}
        manifest["tables"]["translated_captions"] = table
        (run / "manifest.json").write_text(json.dumps(manifest))
        result = captrans("export", run, "-o", tmp_path / "bundle", status=status)
        return result.stderr if status else (tmp_path / "bundle/README.md").read_text()

    return export


def teacher(role, name, licence, rows):
    return {"role": role, "name": name, "licence": licence, "rows": rows}


def test_the_hubs_own_library_reads_the_front_matter(card):
    parsed = pytest.importorskip("huggingface_hub").ModelCard(card())
    assert parsed.data.to_dict() == {
        "language": ["de"],
        "library_name": "fairseq-captrans",
        "pipeline_tag": "image-to-text",
        "tags": ["image-captioning", "fairseq"],
    }
    assert parsed.text.lstrip().startswith('# A photo captioner for the language "de"')
    assert "\n---" not in parsed.text
    assert "achine text" not in parsed.text


@pytest.mark.parametrize(
    ("code", "language", "bcp47"),
    [
        ("no", ["no"], None),  # unquoted, YAML would read false
        ("hch", ["hch"], None),
        ("pt_BR", ["pt"], ["pt-BR"]),
        ("ZH-Hant", ["zh"], ["zh-Hant"]),
        ("qaa", None, None),
        ("ours", None, None),
    ],
)
def test_the_language_is_an_iso_code_or_is_left_out(code, language, bcp47):
    metadata = next(yaml.safe_load_all(front_matter(code)))
    assert (metadata.get("language"), metadata.get("language_bcp47")) == (language, bcp47)


def test_teachers_are_named_with_their_licences_and_stay_text(card):
    known = teacher("translator", "org/small-model", "apache-2.0", 1200)
    text = card([known, teacher("describer", "<b>[x](y)\n# z", None, 1), teacher("neighbours", "n", "mit", 7)], 1200)
    assert "\n- 1,200 rows were translated by org/small-model. Its licence: apache-2.0.\n" in text
    assert "\n- 1 row was written by \\<b\\>\\[x\\](y)\\\\n# z. **Its licence is unknown: check" in text
    assert "\n- 7 rows were borrowed" in text
    assert "unnamed" not in text


@pytest.mark.parametrize("credited", [0, 5])
@pytest.mark.slow
def test_translations_that_no_teacher_accounts_for_are_said_to_be_an_unnamed_ones(card, credited):
    text = card([teacher("describer", "org/model", "mit", credited)] if credited else None, translated=16)
    assert "\n\n**Machine text of an unnamed teacher" in text
    assert ("org/model" in text) == bool(credited)


def test_unnamed_machine_text_in_the_pivot_is_found_in_the_data(card, data):
    summary = json.loads((data / "summary.json").read_text())
    (data / "summary.json").write_text(json.dumps(summary | {"machine_text": {"pivot_captions": 1}}))
    assert "Machine text of an unnamed teacher" in card()


def test_a_damaged_list_of_teachers_is_not_passed_over(card):
    assert "teachers.json: this file is damaged" in card([{"name": "org/model"}], status=2)
