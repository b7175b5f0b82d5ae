import json
import re
from contextlib import closing
from types import SimpleNamespace

import pytest

from fairseq_captrans import Captioner
from fairseq_captrans.data.folder import DataFolder
from fairseq_captrans.decoding.options import Search
from fairseq_captrans.evaluation.verdict import on_autos_choice
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.teachers.own_describer import OwnDescriber
from fairseq_captrans.teachers.own_translator import OwnTranslator
from fairseq_captrans.vision.photos import find_photos
from fairseq_captrans.workflows.reviewing.suggester import Suggester
from tests.helpers import run
from tests.two_targets import CORPUS, DUTCH, write_two_targets

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(tmp_path_factory, captrans):
    folder = write_two_targets(tmp_path_factory.mktemp("two")).parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPTRANS_CACHE", str(folder / "cache"))
        captrans("prepare", folder / "corpus.toml", "-o", folder / "data")
        options = "--preset", "tiny", "--method", "translate-train", "--", "--max-epoch", 12, "--batch-size", 16
        said = captrans("train", folder / "data", "-o", folder / "run", *options)
    photo = folder / "photos/test-0000.png"
    return SimpleNamespace(folder=folder, data=folder / "data", run=folder / "run", said=said.stdout, photo=photo)


@pytest.fixture(autouse=True)
def without_java(monkeypatch):
    monkeypatch.setenv("PATH", "")


def is_dutch(caption):
    return set() < {word.lower() for word in re.findall(r"\w+", caption)} <= set(DUTCH.values())


def best(model, photo, language):
    return Captioner.load(model, language=language).caption([photo])[0]


def test_train_gives_a_verdict_on_each_target(trained):
    assert re.findall(r"With --lang (\w+):\nOn the 6 photos", trained.said) == ["de", "nl"]


def test_each_target_has_a_rival_in_its_own_language(trained):
    paragraphs = "\n".join(on_autos_choice(trained.run, trained.data))
    ciders = dict(re.findall(r"photos of '(\w+)':\nthe caption of the most similar photo: CIDEr ([\d.]+)", paragraphs))
    assert list(ciders) == ["de", "nl"] and all(float(cider) > 10 for cider in ciders.values())


def test_lang_chooses_the_target_and_the_first_is_the_default(trained, captrans):
    def caption(*options):
        return captrans("caption", trained.run, trained.photo, *options).stdout.split("\t")[1]

    assert is_dutch(caption("--lang", "NL"))
    assert not is_dutch(caption())
    assert caption() == caption("--lang", "de")
    assert "Ask for 'de' or 'nl'" in captrans("caption", trained.run, trained.photo, "--lang", "cs", status=2).stderr
    with pytest.raises(ValueError, match="load one with language='nl'"):
        Captioner.load(trained.run).caption([trained.photo], search=Search(language="nl"))


def test_fairseq_generate_prints_what_evaluate_scores(trained, captrans, tmp_path):
    scores = json.loads(
        captrans("evaluate", trained.run, "--lang", "nl", "--split", "test", "--json", "-o", tmp_path / "nl").stdout
    )
    task = "--user-dir", "fairseq_captrans", "--task", "triplet_pair_caption", "--target-lang", "nl", "--beam", 3
    output = run("fairseq-generate", trained.data, *task, "--path", trained.run / "checkpoint_best.pt").stdout
    found = {kind: re.findall(rf"^{kind}-\d+\t(?:\S+\t)?(.*)", output, re.MULTILINE) for kind in "DT"}
    assert found["D"] == [json.loads(line)["caption"] for line in (tmp_path / "nl").read_text().splitlines()]
    assert found["T"] == (trained.folder / "test.nl").read_text().splitlines()
    assert is_dutch(scores["controls"]["constant"]["caption"])


def test_the_report_shows_the_chosen_target(trained, captrans, tmp_path):
    captrans("report", trained.run, "--lang", "nl", "--split", "test", "-o", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert (trained.folder / "test.nl").read_text().splitlines()[0] in page
    assert "Kreis" not in page


def test_a_bundle_and_an_ensemble_keep_every_target(trained, captrans, tmp_path):
    captrans("export", trained.run, "-o", tmp_path / "bundle")
    captrans("ensemble", trained.run, trained.run, "-o", tmp_path / "ensemble")
    for code in ("de", "nl"):
        wanted = best(trained.run, trained.photo, code)
        for model in ("bundle", "ensemble"):
            found = best(tmp_path / model, trained.photo, code)
            assert (found.caption, found.score) == (wanted.caption, pytest.approx(wanted.score, abs=1e-3))
    card = (tmp_path / "bundle/README.md").read_text()
    assert "language:\n- de\n- nl\n" in card
    assert re.findall(r"^\| (\w+, \w+) \|", card, re.MULTILINE) == ["test, de", "test, nl", "valid, de", "valid, nl"]


def test_an_onnx_folder_holds_the_chosen_target(trained, captrans, tmp_path):
    pytest.importorskip("onnxscript")
    captrans("export", trained.run, "-o", tmp_path / "onnx", "--format", "onnx", "--lang", "nl")
    assert is_dutch(captrans("caption", tmp_path / "onnx", trained.photo, "--lang", "nl").stdout.split("\t")[1])
    assert "Ask for 'nl'" in captrans("caption", tmp_path / "onnx", trained.photo, "--lang", "de", status=2).stderr


@pytest.mark.parametrize("targets", ['"nl"', '["nl", "de"]'])
def test_training_goes_on_from_it_with_its_words_and_its_endings(trained, captrans, tmp_path, targets):
    corpus = CORPUS.replace('["de", "nl"]', targets).replace(
        'nl = "parallel.nl"', 'nl = "parallel.nl"' * ("de" in targets)
    )
    if "de" not in targets:
        corpus = re.sub(r"(?s)\[\[(triplets|translations)\]\].*?\n\n|de = .*?\n", "", corpus)
    (trained.folder / "next.toml").write_text("min_count = { nl = 6 }\n" + corpus)
    captrans("prepare", trained.folder / "next.toml", "-o", tmp_path / "data")
    options = "--preset", "tiny", "--method", "monolingual", "--max-epoch", 1, "--", "--lr", 1e-9
    captrans("train", tmp_path / "data", "-o", tmp_path / "run", "--from", trained.run, *options)
    old, new = (best(model, trained.photo, "nl") for model in (trained.run, tmp_path / "run"))
    assert (new.caption, new.score) == (old.caption, pytest.approx(old.score, abs=0.02))
    assert ("Kreis" in DataFolder(tmp_path / "run").dictionaries["target"]) == ("de" in targets)


def test_a_photo_that_validates_another_target_chose_the_model(trained, captrans, tmp_path):
    corpus, line = trained.folder / "crossed.toml", 'nl = "valid.nl"\n'
    corpus.write_text(CORPUS.replace(line, "") + f'[test.crossed]\nimages = "valid.txt"\n{line}')
    captrans("prepare", corpus, "-o", tmp_path / "data")
    options = "--preset", "tiny", "--method", "monolingual", "--max-epoch", 1
    captrans("train", tmp_path / "data", "-o", tmp_path / "run", *options)
    said = captrans("evaluate", tmp_path / "run", "--lang", "nl", "--split", "crossed").stdout
    assert 'the 8 photos of the set "crossed", which chose the model' in said


def test_a_prefix_in_another_target_is_refused(trained, captrans):
    arguments = "caption", trained.run, trained.photo, "--lang", "nl", "--prefix"
    assert "\tEen grote" in captrans(*arguments, "Een grote").stdout
    assert "cannot write 'großes'" in captrans(*arguments, "Een großes", status=2).stderr


def test_ensemble_gives_a_verdict_on_each_target(trained, captrans, tmp_path):
    said = captrans("ensemble", trained.run, trained.run, "-o", tmp_path / "ensemble").stdout
    assert re.findall(r"With --lang (\w+):\nOn the 6 photos", said) == ["de", "nl"]


def test_as_a_teacher_and_in_review_it_writes_the_target_that_is_needed(trained):
    photos = find_photos([trained.photo])
    assert is_dutch(OwnDescriber(trained.run, "nl-BE").describe(photos)[0].text)
    with pytest.raises(UserError, match="writes 'de' and 'nl', not 'cs'"):
        OwnDescriber(trained.run, "cs")
    stage = trained.run / "stages" / "translator"
    german, dutch = (OwnTranslator(stage, ["en", code], beam_size=1) for code in ("de", "nl"))
    sentence = (trained.folder / "valid.en").read_text().splitlines()[:1]
    assert (is_dutch(german.translate(sentence)[0].text), is_dutch(dutch.translate(sentence)[0].text)) == (False, True)
    assert german.identity != dutch.identity
    with closing(Suggester(trained.run, None, "nl")) as suggester:
        assert suggester.language == "nl"
