import copy

import pytest
from torch.testing import assert_close


@pytest.mark.parametrize("clip", [0, 0.05])
def test_it_takes_the_steps_of_fairseqs_adam(system, clip):
    """fairseq adds epsilon before the bias correction, so the two are compared where epsilon hardly counts."""
    flags = "--captioner-dropout 0 --adam-eps 1e-14 --weight-decay 0.1 --lr 1e-3"
    fused, stock = (system("attention_captioner", f"{flags} --optimizer {name}") for name in ("fused_adam", "adam"))
    norms = {fused: [], stock: []}
    for rival in (fused, stock):
        for factor, batch in zip((1, 0.01, 3), rival.batches(), strict=False):
            rival.optimizer.zero_grad()
            rival.criterion(rival.model, batch)[0].backward()
            rival.optimizer.multiply_grads(factor)
            norms[rival].append(rival.optimizer.clip_grad_norm(clip))
            rival.optimizer.step()
    assert_close(norms[fused], norms[stock], rtol=1e-3, atol=0)
    assert_close(fused.model.captioner.decoder.readout.weight, stock.model.captioner.decoder.readout.weight)


def test_an_optimiser_that_loads_anothers_state_takes_the_same_next_step(system):
    first, second = (system("attention_captioner", "--captioner-dropout 0") for _ in range(2))
    batch = first.batches()[0]
    first.update(batch)
    second.model.load_state_dict(first.model.state_dict())
    second.optimizer.load_state_dict(copy.deepcopy(first.optimizer.state_dict()))
    for rival in (first, second):
        rival.update(batch)
    assert_close(first.model.state_dict(), second.model.state_dict(), rtol=0, atol=0)
