import re

import pytest
import torch
from torch.testing import assert_close

from benchmarks import plain
from fairseq_captrans.corpus.prepare import prepare
from fairseq_captrans.criterions import marginal_likelihood
from fairseq_captrans.data.examples import tensors
from fairseq_captrans.modules.symbols import PAD
from fairseq_captrans.recipes.methods import plan
from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.stored.manifest import read_manifest
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.workflows.table_file import read_table
from tests.helpers import ROOT, gradients, opinionated

ALONE = "--criterion marginal_likelihood --marginal-pivots 3 --caption-weight 0 --translation-weight 0"
NO_DROPOUT = "--captioner-dropout 0 --translator-dropout 0"
EXAMPLE = ROOT / "examples/flickr10k"


def few_photos(built):
    built.task.load_dataset("valid")
    dataset = built.task.dataset("valid")
    return dataset.collater([dataset[row] for row in range(3)])


def plain_loss(model, batch, pivots, sizes, drawn):
    """The sum as it is written, a photo and a pivot at a time."""
    (features, lengths, target), total = tensors(batch), 0
    for row, caption in enumerate(target):
        caption, priors, fits = caption[caption != PAD][None], [], []
        for number in range(3 * row, 3 * row + 3):
            pivot, size = pivots[[number], : sizes[number]], sizes[[number]]
            priors.append(-plain.caption_loss(model.captioner, features[[row]], lengths[[row]], pivot) * size[0])
            fits.append(-plain.translation_loss(model.translator, pivot, size, caption) * caption.numel())
        prior = torch.stack(priors).double().exp()
        if drawn:  # importance weights: the draws came from the captioner as it is now
            prior = prior / prior.detach()
        total -= (prior / prior.sum() * torch.stack(fits).double().exp()).sum().log()
    return (total / (target != PAD).sum()).float()


@pytest.mark.parametrize(
    ("choice", "least", "tolerance"), [("draw", 0, 1e-5), ("search", 0, 1e-5), ("draw", None, 1e-3)]
)
def test_the_loss_and_its_gradient_are_those_of_the_plain_sum(system, monkeypatch, choice, least, tolerance):
    if least is not None:
        monkeypatch.setattr(marginal_likelihood, "LEAST_POSTERIOR", least)
    built = system(flags=f"{ALONE} {NO_DROPOUT} --marginal-choice {choice} --max-caption-tokens 5")
    model, batch = opinionated(built.model), few_photos(built)
    torch.manual_seed(1)
    pivots, sizes = built.criterion.pivots(model, *tensors(batch)[:2])
    assert len(pivots[:3].unique(dim=0)) == 3
    torch.manual_seed(1)
    loss, expected = built.criterion(model, batch)[0], plain_loss(model, batch, pivots, sizes, choice == "draw")
    assert_close(loss, expected)
    found = gradients(loss, model)
    assert_close(found, gradients(expected, model), atol=tolerance, rtol=1e-3)
    assert all(gradient.any() for gradient in found.values())


def test_dropout_does_not_reach_the_captioners_gradient(system):
    built = system(flags=f"{ALONE} --marginal-choice search --label-smoothing 0.1")
    model, batch = opinionated(built.model), few_photos(built)
    losses = [built.criterion(model, batch)[0] for _ in range(2)]
    assert losses[0] != losses[1]
    assert_close(*(gradients(loss, model.captioner) for loss in losses))


def test_it_learns_from_captions_that_have_no_pivot(system, tiny_data, tmp_path):
    corpus = (tiny_data.parent / "corpus.toml").read_text().replace("[[triplets]]", "[[captions]]")
    corpus = re.sub(r'en = "train.en"\n', "", corpus)
    for path in tiny_data.parent.iterdir():
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "no-english.toml").write_text(corpus)
    prepare(tmp_path / "no-english.toml", data := tmp_path / "no-english")
    manifest = read_manifest(data)
    assert not manifest.rows("triplets")
    assert plan(data, manifest, Settings(method="marginal"))[-1].options.criterion == "marginal_likelihood"

    built = system(flags=f"{ALONE} {NO_DROPOUT} --lr 3e-2 --precision bf16 --max-caption-tokens 4", data=data)
    batch = built.batches()[0]
    before = built.model.loss(*tensors(batch))
    for _ in range(5):
        built.update(batch)
    assert built.model.loss(*tensors(batch)) < 0.85 * before


def test_each_joint_loss_takes_only_its_own_flags(system, tiny_data):
    for method, flag in [("marginal", "--gumbel-scale"), ("joint", "--marginal-pivots")]:
        with pytest.raises(UserError, match="concerns none of the stages"):
            plan(tiny_data, read_manifest(tiny_data), Settings(method=method, fairseq_flags=[flag, "2"]))
    with pytest.raises(UserError, match="no pivots to compare"):
        system(flags=f"{ALONE} --marginal-pivots 0")


@pytest.mark.parametrize(
    ("table", "name", "control"),
    [
        ("paper-regime", "unadapted-joint", "unadapted-control"),
        ("marginal", "gentle-drawn", "gentle-control"),
        ("marginal", "drawn", "control"),
        ("marginal", "no-english-drawn", "no-english-control"),
    ],
)
def test_a_control_lacks_the_joint_loss_and_nothing_else(tiny_data, table, name, control):
    manifest, rows = read_manifest(tiny_data), read_table(str(EXAMPLE / f"{table}.toml"))
    plans = {row.name: plan(tiny_data, manifest, Settings(method=row.method, fairseq_flags=row.flags)) for row in rows}
    pipeline = re.sub("(gentle-)?control", "pipeline", control)
    assert plans[control][:-1] == plans[name][:-1] == plans[pipeline][:-1]
    assert plans[control][-1].options.joint_weight == 0
    assert plans[control][-1].options.without(["joint-weight"]) == plans[name][-1].options
    assert all(stage.options.triplet_repeats is None for stage in plans[name]) == (table == "paper-regime")
