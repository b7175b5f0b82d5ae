import shutil

import torch

from fairseq_captrans import Captioner
from fairseq_captrans.data.folder import DataFolder
from tests.helpers import weights, write_lines


def test_a_new_run_starts_from_the_old_model_and_knows_both_runs_words(demo, captrans, tmp_path):
    shutil.copy(demo.folder / "features.h5", tmp_path)
    write_lines(tmp_path / "new.csv", "image,en,de", *(f"train-{n:04}.png,A kite.,Ein Drachen." for n in range(30)))
    sections = 'features = "features.h5"\n[[triplets]]\nen = "new.csv"\nde = "new.csv"'
    captrans(
        "prepare",
        write_lines(tmp_path / "corpus.toml", 'pivot = "en"\ntarget = "de"', sections),
        "-o",
        tmp_path / "data",
    )
    run = tmp_path / "run"
    # Without learning, the new model must be the old one, although every word has moved in its dictionary.
    training = "--method", "pipeline", "--preset", "tiny", "--max-epoch", 1
    captrans("train", tmp_path / "data", "-o", run, *training, "--from", demo.run, "--", "--lr", 0)

    old, new = (DataFolder(folder).dictionaries["target"] for folder in (demo.run, run))
    assert set(new.symbols) == {*old.symbols, "Drachen"}
    assert old.index("Kreis") != new.index("Kreis")
    rows = [weights(folder / "checkpoint_best.pt")["translator.decoder.embedding.weight"] for folder in (demo.run, run)]
    assert torch.equal(rows[0][old.index("Kreis")], rows[1][new.index("Kreis")])
    photos = sorted(demo.folder.glob("photos/test-000*"))
    before, after = (
        [result.caption for result in Captioner.load(folder).caption(photos)] for folder in (demo.run, run)
    )
    assert before == after
    assert "another --from" in captrans("train", tmp_path / "data", "-o", run, *training, status=2).stderr
