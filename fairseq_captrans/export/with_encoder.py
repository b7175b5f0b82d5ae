"""Putting the photo encoder into a bundle, which then downloads nothing."""

from __future__ import annotations

import shutil
from pathlib import Path

from fairseq_captrans.stored.bundle import ENCODER
from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.carried import PUBLISHED
from fairseq_captrans.vision.encoder_names import source_of
from fairseq_captrans.vision.pretrained import published_file


def add_encoder(encoder: str, bundle: Path) -> None:
    if encoder == "pixels":  # which has no weights
        return
    if encoder not in PUBLISHED:
        raise UserError(
            f"a bundle can hold {', '.join(PUBLISHED)}, but not the encoder {encoder}",
            "Leave out --with-encoder. For timm or faster-rcnn, caption one photo here, and copy ~/.cache/huggingface "
            "or ~/.cache/torch to the other machine. For a weights file of your own, set CAPTRANS_WEIGHTS there.",
        )
    (bundle / ENCODER).mkdir()
    for name in PUBLISHED[encoder].files:
        shutil.copyfile(published_file(source_of(encoder), name), bundle / ENCODER / name)


def holds_only_the_encoder(encoder: str, bundle: Path) -> bool:
    files = PUBLISHED[encoder].files if encoder in PUBLISHED else ()
    return (bundle / ENCODER).is_dir() and all(path.name in files for path in (bundle / ENCODER).glob("[!.]*"))
