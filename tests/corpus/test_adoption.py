"""`adopt_dictionaries`: captions get the very tokens that the data_bin's own tools would give them."""

import pytest
from fairseq.data import Dictionary
from sacremoses import MosesTokenizer

from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.data.streams import PIVOT_TO_TARGET
from fairseq_captrans.report.gaze import _words
from fairseq_captrans.tasks.interactive import LineReader
from fairseq_captrans.text.subwords import learn_merges, segmenter

RAW = {
    "en": ["A man's well-known dog runs.", 'A bird sings "no" (twice).', "A cat sleeps, a horse runs.", "Dogs & cats."],
    "de": ["Ein Hund läuft im T-Shirt.", 'Ein Vogel singt "nein".', "Eine Katze schläft, ja.", "Hunde & Katzen."],
}
CAPTION = 'A well-known cat\'s horse sings "no".'
TOOLS = {
    "wmt": lambda line, code: MosesTokenizer(code).tokenize(line, aggressive_dash_splits=True),
    "iwslt": lambda line, code: MosesTokenizer(code).tokenize(line.lower()),
    "unescaped": lambda line, code: MosesTokenizer(code).tokenize(line, escape=False),
    "spaces": lambda line, code: line.split(),
}
ADOPTING = 'data_bin = "bin"\nadopt_dictionaries = true\nbpe_codes = "code"'


def write_data_bin(project, tool=TOOLS["wmt"], keys=ADOPTING):
    """One BPE over both languages. Returns what gives a sentence its tokens."""
    texts = {"en": [*RAW["en"], CAPTION], "de": RAW["de"]}
    codes = learn_merges({word: 2 for code in texts for line in texts[code] for word in tool(line, code)}, 20)
    (project.folder / "code").write_text(codes, encoding="utf-8")
    (project.folder / "bin").mkdir()

    def tokens(line, code):
        return segmenter(codes)(tool(line, code))

    for code, lines in texts.items():
        project.write(f"bin/train.{code}", *(" ".join(tokens(line, code)) for line in RAW[code]))
        dictionary = Dictionary()
        for token in (token for line in lines for token in tokens(line, code)):
            dictionary.add_symbol(token)
        dictionary.finalize()
        dictionary.save(str(project.folder / f"bin/dict.{code}.txt"))
    project.sections = project.sections.replace('en = "pairs.en"\nde = "pairs.de"', keys)
    project.write_coco({"3.png": [CAPTION.replace('"no"', "“no”")]})
    return tokens


def stored_tokens(data, table, role):
    column = data.text(data.manifest.tables[table], role)
    return [[data.dictionaries[role][index] for index in column[row][:-1]] for row in range(len(column))]


@pytest.mark.parametrize("tool", TOOLS)
def test_text_gets_the_tokens_of_the_data_bin_and_comes_back_as_sentences(project, tool):
    tokens = write_data_bin(project, TOOLS[tool])
    project.prepare()
    data = DataFolder(project.data)
    for role, code in {"pivot": "en", "target": "de"}.items():
        assert (project.data / f"dict.{code}.txt").read_bytes() == (
            project.folder / f"bin/dict.{code}.txt"
        ).read_bytes()
        assert stored_tokens(data, "translations", role) == [tokens(line, code) for line in RAW[code]]
    assert stored_tokens(data, "pivot_captions", "pivot") == [tokens(CAPTION, "en")]
    assert project.sentences("pivot_captions", "pivot") == [CAPTION.lower() if tool == "iwslt" else CAPTION]
    [typed] = LineReader(data).read([CAPTION], PIVOT_TO_TARGET)
    assert data.dictionaries["pivot"].string(typed).split() == tokens(CAPTION, "en")


def test_the_report_divides_a_caption_where_its_adopted_tokens_do():
    tokens = ["A", "we@@", "ll", "@-@", "known", "cat", "&apos;s", "toy", ".", "</s>"]
    assert _words("A well-known cat's toy.", tokens)[0] == ["A", " well", "-", "known", " cat", "'s", " toy", "."]


def test_fastbpes_codes_and_a_file_for_each_language_are_taken(project, capsys):
    tokens = write_data_bin(project, keys=ADOPTING.replace('"code"', '{ en = "fast", de = "code" }'))
    project.write("fast", *(f"{line} 7" for line in (project.folder / "code").read_text("utf-8").splitlines()[1:]))
    project.settings["bpe"] = 50
    project.prepare()
    assert stored_tokens(DataFolder(project.data), "pivot_captions", "pivot") == [tokens(CAPTION, "en")]
    assert "adopt_dictionaries overrules bpe" in capsys.readouterr().err


def test_prepared_data_can_be_adopted_too(project):
    project.prepare()
    before = project.data.rename(project.folder / "bin")
    project.sections = project.sections.replace('en = "pairs.en"\nde = "pairs.de"', ADOPTING.rpartition("\n")[0])
    project.write_coco({"3.png": ["A bird runs."]})
    project.prepare()
    assert (project.data / "dict.en.txt").read_bytes() == (before / "dict.en.txt").read_bytes()
    assert project.sentences("pivot_captions", "pivot") == ["A bird runs."]
    assert project.sentences("translations", "target")[0] == "Ein Hund läuft."


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (ADOPTING.rpartition("\n")[0], "bin: the 'en' text is in subwords"),
        (ADOPTING.replace('"code"', '"other"'), "other: these codes do not give the subwords of the 'en' text"),
        (ADOPTING.replace('"code"', '"train.en"'), "train.en, line 1: this line is no merge"),
        (ADOPTING.replace('"code"', '{ fr = "code" }'), "not clear which language"),
        (ADOPTING.replace("true", "false"), "bpe_codes is for adopted dictionaries"),
        (ADOPTING.replace('data_bin = "bin"', 'en = "pairs.en"\nde = "pairs.de"'), "not clear whose dictionaries"),
        (f"{ADOPTING}\n[[translations]]\n{ADOPTING}", "not clear whose dictionaries"),
    ],
)
def test_keys_that_do_not_fit_are_refused(project, keys, message):
    write_data_bin(project, keys=keys)
    project.write("other", "#version: 0.2", "q x")
    assert message in project.refusal()


@pytest.mark.parametrize(
    ("line", "message"), [("▁A ▁dog ▁run s .", "SentencePiece"), ("A dog . It ran, far .", "neither by Moses")]
)
def test_tokens_that_captions_cannot_be_given_are_refused(project, line, message):
    write_data_bin(project, keys=ADOPTING.rpartition("\n")[0])
    project.write("bin/train.en", *[line] * 4)
    assert message in project.refusal()
