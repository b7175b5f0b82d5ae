import re

from fairseq_captrans.corpus.config import read_corpus
from tests.helpers import write_lines


def test_the_template_is_a_corpus_as_it_stands_and_with_its_sections_switched_on(captrans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'our "photos"').mkdir()
    (tmp_path / "work").mkdir()
    write_lines(tmp_path / "captions.csv", "image,zh")
    captrans("init", "--target", "zh", "--photos", 'our "photos"', "-o", "work/corpus.toml")
    path = tmp_path / "work/corpus.toml"
    corpus = read_corpus(path)
    assert (corpus.pivot, corpus.target, corpus.photos[0].resolve()) == ("en", "zh", tmp_path / 'our "photos"')

    path.write_text(re.sub(r"(?m)^# (\[.*\]|\w+ = .*)$", r"\1", path.read_text()))
    for name in re.findall(r'(?m)^(?:en|zh) = "(\w.*)"', path.read_text()):
        write_lines(tmp_path / "work" / name, "text")
    kinds = sorted(section.kind for section in read_corpus(path).sections)
    assert kinds == ["captions", "captions", "test", "translated_captions", "translations", "triplets", "valid"]
    assert "this file exists" in captrans("init", "-o", path, status=2).stderr
