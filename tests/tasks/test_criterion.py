import pytest
import torch
from torch.testing import assert_close

from benchmarks import plain
from fairseq_captrans.data.examples import tensors
from fairseq_captrans.errors import UserError

NO_DROPOUT = "--captioner-dropout 0 --translator-dropout 0"


def test_each_loss_is_its_own_mean_before_it_is_weighted(system):
    weights = "--joint-weight 0.5 --caption-weight 2 --translation-weight 3 --gumbel-temperature 0.7"
    joint = system(flags=f"{NO_DROPOUT} {weights}")
    batch, model = joint.batches()[0], joint.model
    noise = torch.rand(12, batch["nsentences"], len(joint.task.pivot_dictionary), device=joint.device)
    options = {"temperature": 0.7, "max_length": 12, "noise": lambda step, rows: noise[step, rows]}
    joint.criterion.noise = lambda model: options["noise"]
    loss, sample_size, _ = joint.criterion(model, batch)
    expected = (
        0.5 * plain.joint_loss(model.captioner, model.translator, *tensors(batch), **options)
        + 2 * plain.caption_loss(model.captioner, *tensors(batch["caption"]))
        + 3 * plain.translation_loss(model.translator, *tensors(batch["translation"]))
    )
    assert batch["ntokens"] != batch["caption"]["ntokens"]
    assert sample_size == 1
    assert_close(loss, expected)
    weight = model.captioner.encoder.projection.weight
    assert_close(torch.autograd.grad(loss, weight), torch.autograd.grad(expected, weight))


def test_the_joint_loss_alone_reaches_every_weight_of_the_captioner(system):
    joint = system(flags="--caption-weight 0 --translation-weight 0")
    joint.criterion(joint.model, joint.batches()[0])[0].backward()
    assert [name for name, p in joint.model.named_parameters() if p.grad is None or not p.grad.any()] == []


def test_the_whole_loss_passes_through_one_call_of_forward(system):
    """torch's DistributedDataParallel would not average the gradients otherwise."""
    joint, outputs = system(), []
    joint.model.register_forward_hook(lambda module, inputs, output: outputs.append(output[0]))
    loss, _, _ = joint.criterion(joint.model, joint.batches()[0])
    assert len(outputs) == 1
    assert outputs[0] is loss


def test_the_validation_loss_has_no_noise(system):
    joint = system()
    batch = joint.to_device(joint.epoch(split="valid").first_batch)
    first, second = (joint.task.valid_step(batch, joint.model, joint.criterion)[0] for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--joint-weight 0 --caption-weight 0 --translation-weight 0", "nothing to learn"),
        ("--gumbel-temperature 0", "must be above 0"),
        ("--best-checkpoint-metric cider", "worst CIDEr"),
        ("--restore-file mistyped.pt", "no such checkpoint"),
        ("--triplet-share 2", "cannot be 2"),
        ("--feature-dim 768", "width 200, but pixels features of width 768"),
    ],
)
def test_options_that_would_train_the_wrong_thing_are_refused(system, flags, message):
    with pytest.raises(UserError, match=message):
        system(flags=flags)


def test_training_and_validation_run_in_bf16(system):
    """Emulated where the processor lacks it, which is slow but gives the same numbers."""
    joint = system(flags="--precision bf16 --lr 1e-2")
    batch = joint.to_device(joint.epoch(split="valid").first_batch)
    before = joint.task.valid_step(batch, joint.model, joint.criterion)[0]
    for training_batch in joint.batches() * 3:
        joint.update(training_batch)
    assert joint.task.valid_step(batch, joint.model, joint.criterion)[0] < before - 0.1
    assert {parameter.dtype for parameter in joint.model.parameters()} == {torch.float32}
