"""`data_bin` on what fairseq's prepare-wmt14en2de.sh and fairseq-preprocess make of a few sentences."""

import shutil

import pytest
from sacremoses import MosesPunctNormalizer, MosesTokenizer

from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.text.detokenize import detokenizer
from fairseq_captrans.text.subwords import learn_merges, segmenter
from tests.helpers import write_lines

RAW = {
    "en": [
        "The man's well-known dog doesn't run, does it?",
        'She said "no" (twice) at 10:30.',
        "Cats & dogs run 3.5 km/h, or 20% [less].",
        "A cat runs.",
    ],
    "de": [
        "Der bekannte Hund läuft nicht, wie geht's ihm?",
        'Sie sagte um 10:30 (zweimal) "nein".',
        "Katzen- und Hunde-Rennen: 3,5 km/h, z. B. 20% [weniger].",
        "Eine Katze läuft.",
    ],
}


@pytest.fixture(scope="module")
def script_output(tmp_path_factory):
    """The script's steps, by the Python ports of its tools: one BPE over both languages' escaped tokens."""
    folder = tmp_path_factory.mktemp("wmt17_en_de")
    words = {}
    for code, lines in RAW.items():
        normalized = map(MosesPunctNormalizer(code, norm_quote_commas=False).normalize, lines)
        words[code] = [MosesTokenizer(code).tokenize(line, aggressive_dash_splits=True) for line in normalized]
    segment = segmenter(learn_merges({word: 2 for lines in words.values() for line in lines for word in line}, 25))
    for code, lines in words.items():
        write_lines(folder / f"train.{code}", *(" ".join(segment(line)) for line in lines))
    return folder


def preprocess(text, destination, flags="-s en -t de"):
    """In this process, which saves the seconds that importing torch takes."""
    from fairseq import options
    from fairseq_cli.preprocess import main

    paths = ["--trainpref", str(text / "train"), "--destdir", str(destination)]
    main(options.get_preprocessing_parser().parse_args([*paths, *flags.split()]))
    return destination


@pytest.fixture
def project(project):
    project.settings["vocabulary"] = '"all"'
    project.sections = project.sections.replace('en = "pairs.en"\nde = "pairs.de"', 'data_bin = "bin"')
    return project


@pytest.fixture
def binary(project, script_output):
    return preprocess(script_output, project.folder / "bin")


@pytest.mark.parametrize(
    ("mode", "flags"),
    [
        ("natural", "-s en -t de --joined-dictionary"),
        ("paper", "-s de -t en"),
        ("natural", "-s en -t de --dataset-impl lazy"),
        ("natural", "-s de -t en --dataset-impl raw"),
        ("natural", None),
    ],
)
@pytest.mark.slow
def test_it_gives_the_data_of_the_raw_text(project, script_output, mode, flags):
    project.settings["text"] = f'"{mode}"'
    if flags:
        preprocess(script_output, project.folder / "bin", flags)
    else:
        shutil.copytree(script_output, project.folder / "bin")
    assert project.prepare()["train"]["translations"] == 4
    fingerprint = read_manifest(project.data).fingerprint
    for code, lines in RAW.items():
        project.write(f"raw.{code}", *lines)
    project.sections = project.sections.replace('data_bin = "bin"', 'en = "raw.en"\nde = "raw.de"')
    project.prepare()
    assert read_manifest(project.data).fingerprint == fingerprint


def test_every_shard_is_read(project, binary):
    project.settings["filter_pairs"] = "false"
    for path in list(binary.glob("train.*")):
        shutil.copy(path, binary / path.name.replace("train.en-de", "train1.de-en"))
    project.prepare()
    assert project.sentences("translations", "pivot") == RAW["en"] * 2


@pytest.mark.parametrize(
    ("tokens", "text"),
    [
        ("A <unk> dog play@@ <unk> runs .", "A dog runs."),
        ("He said &amp; quot ; no &amp; # 34 ; to R &amp; D ; twice .", 'He said "no" to R & D; twice.'),
        ("Ein Ba \u0308 r , sagte sie . &quot;", 'Ein Ba\u0308r, sagte sie."'),
        ("▁A ▁dog ' s ▁bo wl , ▁caf <0xC3> <0xA9> .", "A dog's bowl, café."),
        ("▁A ▁dog ▁& apos ; s ▁bo wl ▁.", "A dog's bowl."),
    ],
    ids=["unknown", "entities", "accent and quote", "SentencePiece", "SentencePiece after Moses"],
)
def test_tokens_become_text(tokens, text):
    assert detokenizer([tokens], "en")(tokens) == text


def test_one_stray_mark_does_not_make_a_line_sentencepiece():
    lines = ["A dog .", "A cat .", "A ▁ is a block ."]
    assert detokenizer(lines, "en")(lines[2]) == "A ▁ is a block."


@pytest.mark.parametrize("line", ["32 3290 4539 13", "A Ġdog Ġruns .", "a dog run ##s ."])
def test_tokens_that_cannot_be_undone_are_refused(project, line):
    (project.folder / "bin").mkdir()
    project.write("bin/train.en", line)
    project.write("bin/train.de", "Ein Hund .")
    assert project.refusal().startswith("bin: these tokens are not those of")


def test_sides_that_a_carriage_return_made_unequal_are_refused(project):
    project.write("train.en", "A dog\rruns.", "A cat.", "A cow.")
    preprocess(project.folder, project.folder / "bin")
    assert project.refusal().startswith("bin/train.en-de.en: this has 4 sentences, but train.en-de.de has 3")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("dict.de.txt", b"Hund 1\n" + b"".join(b"madeupword%04d 0\n" % n for n in range(99)), "this dictionary lacks"),
        ("dict.de.txt", b"Hund\n", "this is not a fairseq dictionary"),
        ("train.en-de.de.bin", b"\x04\x00", "sentence 1 is damaged"),
        ("train.en-de.de.bin", b"", "this file is missing or empty"),
        ("train.en-de.de.idx", b"something else", "this file is damaged"),
    ],
    ids=["another dictionary", "no dictionary", "cut short", "empty", "no index"],
)
def test_a_damaged_file_is_named(project, binary, name, content, message):
    (binary / name).write_bytes(content)
    refusal = project.refusal()
    assert refusal.startswith(f"bin/{name}: ")
    assert message in refusal


def test_a_folder_of_other_languages_is_refused_with_what_it_holds(project):
    (project.folder / "bin").mkdir()
    project.write("bin/train.en-fr.fr.idx")
    assert project.refusal().endswith("Training files here: train.en-fr.fr.idx.")


def test_tokenised_text_given_as_raw_text_gets_a_warning(project, script_output, capsys):
    project.sections = project.sections.replace('data_bin = "bin"', 'en = "pairs.en"\nde = "pairs.de"')
    project.prepare()
    assert "tokenised" not in capsys.readouterr().err
    for code in RAW:
        shutil.copy(script_output / f"train.{code}", project.folder / f"pairs.{code}")
    project.prepare()
    assert "warning: pairs.en + pairs.de looks tokenised" in capsys.readouterr().err
