import json

import pytest
import torch

from fairseq_captrans.recipes.stages import Settings
from fairseq_captrans.training import runner


@pytest.fixture
def scripted(tiny_data, monkeypatch):
    """Trains with stages that only note their command, and get the scores given. The stage `stop_at` fails."""

    def train(run, flags="", *, data=tiny_data, preset="tiny", stop_at=None, reuse=(), old_run=None, **scores):
        commands = {}

        def fake(self, stage):
            if stage.name == stop_at:
                raise InterruptedError
            folder, commands[stage.name] = self.run / "stages" / stage.name, " ".join(self.command(stage))
            folder.mkdir(parents=True)
            model = {"caption_language": stage.options.caption_language or "pivot"}
            if network := stage.options.captioner_network:
                model["captioner_network"] = network
            state = {
                "stage": stage.name,
                "run": self.run.name,
                "cfg": {"model": model},
                "model": {"weight": torch.full([999], 7.0)},
            }
            torch.save(state, folder / "checkpoint_best.pt")
            score = scores.get(stage.name.replace("-", "_"), 1)
            (folder / "result.json").write_text(json.dumps({"valid_cider": score}))

        monkeypatch.setattr(runner._Runner, "_train", fake)
        try:
            runner.train(data, run, Settings(preset=preset, fairseq_flags=flags.split()), reuse=reuse, old_run=old_run)
        except InterruptedError:
            assert stop_at
        return commands

    return train
