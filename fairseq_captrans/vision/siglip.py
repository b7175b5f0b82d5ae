"""SigLIP's image tower as an encoder."""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image

from fairseq_captrans.errors import UserError
from fairseq_captrans.hardware import autocast, best_device

REPOSITORY = "google/siglip-base-patch16-224"
SIDE = 224
GRID = 6


class SiglipEncoder:
    """37 regions of width 768: the pooled vector, then the 14 x 14 patches averaged to 6 x 6."""

    def __init__(self) -> None:
        try:
            from transformers import SiglipVisionModel
            from transformers.utils import logging
        except ImportError as error:
            raise UserError(
                "the siglip encoder needs the package transformers",
                "Install the extra with `pip install '.[encoders]'`, or choose the encoder `pixels`.",
            ) from error
        # The checkpoint holds the text tower too, and transformers would list every weight that it skips.
        verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            model: torch.nn.Module = SiglipVisionModel.from_pretrained(REPOSITORY)
        except OSError as error:
            raise UserError(
                f"cannot load {REPOSITORY} ({str(error).splitlines()[0]})",
                "It is downloaded from huggingface.co once. Check the connection, or choose the encoder `pixels`.",
            ) from error
        finally:
            logging.set_verbosity(verbosity)
            if had_bars:
                logging.enable_progress_bar()
        self._device = best_device()
        self._model = model.to(self._device).eval()

    def resize(self, image: Image.Image) -> np.ndarray:
        return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC))

    @torch.inference_mode()
    def encode(self, pixels: np.ndarray) -> np.ndarray:
        scaled = torch.from_numpy(pixels).to(self._device).permute(0, 3, 1, 2) / 127.5 - 1
        with autocast(self._device):
            output = self._model(pixel_values=scaled)
        patches = output.last_hidden_state.float().transpose(1, 2)  # (B, D, 196)
        side = round(patches.size(2) ** 0.5)
        grid = F.adaptive_avg_pool2d(patches.unflatten(2, (side, side)), GRID).flatten(2).transpose(1, 2)
        return torch.cat([output.pooler_output.float().unsqueeze(1), grid], dim=1).half().cpu().numpy()
