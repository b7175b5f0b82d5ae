"""The image tower of SigLIP or SigLIP 2 as an encoder."""

from __future__ import annotations

from torch import Tensor

from fairseq_captrans.vision.encoder_names import kind_of, source_of
from fairseq_captrans.vision.grid import GridEncoder, pooled_and_grid
from fairseq_captrans.vision.pretrained import load_transformer


class SiglipEncoder(GridEncoder):
    """37 regions of width 768: the pooled vector, then the 14 x 14 patches averaged to 6 x 6."""

    def __init__(self, name: str) -> None:
        super().__init__(load_transformer("SiglipVisionModel", source_of(name)), resample=kind_of(name).resample)

    def _features(self, pixels: Tensor) -> Tensor:
        output = self._model(pixel_values=pixels / 127.5 - 1)
        return pooled_and_grid(output.pooler_output, output.last_hidden_state)
