import os
import subprocess
import sys

import pytest

from fairseq_captrans.support.threads import spin_briefly

START = """
from fairseq_captrans.cli import main
try:
    main(["--version"])
finally:
    import torch
"""


@pytest.mark.skipif(sys.platform != "linux", reason="asks GNU's OpenMP")
def test_the_command_shortens_spinning_before_torch_reads_the_setting():
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("OMP_", "GOMP_", "KMP_"))}
    environment["OMP_DISPLAY_ENV"] = "verbose"
    said = subprocess.run([sys.executable, "-c", START], env=environment, capture_output=True, text=True).stderr
    assert "GOMP_SPINCOUNT = '2000'" in said


def test_a_users_own_choice_stands(monkeypatch):
    monkeypatch.setattr(os, "environ", {"OMP_WAIT_POLICY": "ACTIVE"})
    spin_briefly()
    assert os.environ == {"OMP_WAIT_POLICY": "ACTIVE"}
