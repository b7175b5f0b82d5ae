"""SmolVLM spends most of its time in a SigLIP tower. On a CPU, that runs in int8 as the photo encoder does."""

from __future__ import annotations

import hashlib
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fairseq_captrans.support.files import cache_folder, make_folder_once
from fairseq_captrans.support.progress import say
from fairseq_captrans.vision.conversion.samples import drawn_pictures
from fairseq_captrans.vision.conversion.towers import write_siglip_layers
from fairseq_captrans.vision.int8 import CONVERSION
from fairseq_captrans.vision.pretrained import Weights
from fairseq_captrans.vision.runtime import SideBySide

FAMILIES = ("idefics3", "smolvlm")


class _Int8Layers(torch.nn.Module):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._network = SideBySide(path)

    def forward(self, inputs_embeds: Tensor, **_: Any) -> SimpleNamespace:
        """A photo is squeezed into one whole tile, so there is no padding to mask."""
        states = self._network.run(list(inputs_embeds.float()[:, None].numpy()))
        return SimpleNamespace(last_hidden_state=torch.from_numpy(np.concatenate(states)).to(inputs_embeds.dtype))


def speed_up_eyes(model: Any, identity: str) -> None:
    """Leaves any other model as it is. `identity` names the weights."""
    has_runtime = find_spec("onnxruntime") and find_spec("onnx")
    if model.config.model_type not in FAMILIES or model.device.type != "cpu" or not has_runtime:
        return
    tower, key = model.model.vision_model, hashlib.sha256(f"{identity} {CONVERSION}".encode()).hexdigest()[:16]
    path = cache_folder() / "converted" / f"describer-{key}" / "model.onnx"
    if not path.parent.exists():
        make_folder_once(path.parent, lambda scratch: _convert(tower, scratch / path.name))
    tower.encoder = _Int8Layers(path)


@torch.no_grad()
def _convert(tower: Any, path: Path) -> None:
    say("converting the image tower of the describer to int8, which is done once")
    config, state = tower.config, tower.state_dict()
    pixels = torch.from_numpy(drawn_pictures(config.image_size)[2::3]).permute(0, 3, 1, 2) / 127.5 - 1
    across = config.image_size // config.patch_size
    samples = tower.embeddings(pixels.to(tower.dtype), torch.ones(len(pixels), across, across, dtype=torch.bool))
    loaded = SimpleNamespace(get_tensor=lambda name: state[name].float(), keys=state.keys)
    write_siglip_layers(Weights(loaded, config.to_dict()), samples.float(), path)
