"""The configurations of examples/hydra."""

import re

import pytest
import torch

from fairseq_captrans import Captioner
from tests.helpers import ROOT, STORED, run

# `fairseq-hydra-train` once for each line of arguments. The runs are forks, so that fairseq is imported only once.
COMMANDS = """
import os, shlex, sys
from fairseq_cli.hydra_train import cli_main

os.chdir(sys.argv[1])
for line in sys.argv[2:]:
    if not os.fork():
        sys.argv = ["fairseq-hydra-train", *shlex.split(line)]
        sys.exit(cli_main())
    print("status", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


@pytest.mark.slow
def test_the_three_examples_train_a_model_that_captions(tmp_path):
    common = f"'task.data={STORED}/data' 'common.user_dir={ROOT}/fairseq_captrans' optimization.max_update=1"
    stages = [
        "joint",  # too early
        "captioner model.captioner_dim=16",
        "translator model.translator_dim=12",
        "joint criterion._name=marginal_likelihood +criterion.marginal_pivots=2",
    ]
    lines = [f"--config-dir '{ROOT}/examples/hydra' --config-name {stage} {common}" for stage in stages]
    said = run("python", "-c", COMMANDS, tmp_path, *lines)
    assert re.findall(r"^status (.*)", said.stdout, re.MULTILINE) == ["2", "0", "0", "0"], said.stderr[-3000:]
    assert "error: checkpoints/captioner/checkpoint_best.pt" in said.stderr
    assert "Traceback" not in said.stderr
    assert "joint_loss" in said.stdout
    joint = torch.load(tmp_path / "checkpoints/joint/checkpoint_best.pt")["cfg"]["model"]
    assert (joint["captioner_dim"], joint["translator_dim"], joint["normalize_features"]) == (16, 12, True)
    [result] = Captioner.load(tmp_path / "checkpoints/joint").caption([STORED / "test-0000.png"])
    assert result.caption and result.pivot
