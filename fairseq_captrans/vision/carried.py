"""An encoder's published files, carried inside a bundle for a machine without a network."""

from __future__ import annotations

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.memo import remembered_digest
from fairseq_captrans.vision.encoder_names import HubModel, source_of


class Published(NamedTuple):
    files: tuple[str, ...]
    digest: str  # of them all, from `digest_of`


_MODEL = "config.json", "model.safetensors"
_TOKENIZER = "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"
# A bundle may be a stranger's, and what its encoder computes goes into caches that other models use. So only the
# published bytes are taken.
PUBLISHED = {
    "siglip": Published(
        (*_MODEL, *_TOKENIZER, "spiece.model"), "ccfcbccd304027aa7a6d96c8824ecba24772dfeb00adf4d53efe5f76c8920e60"
    ),
    "siglip2": Published(
        (*_MODEL, *_TOKENIZER, "tokenizer.model"), "cb88d1877f583d444340854de33d60b8571b916393e13bc9c9af4a58890d08e6"
    ),
    "dinov2": Published(_MODEL, "37247d95d1bc6f037790a1ccd91755191bc65f205aeba07b933be755fd712234"),
    "detr": Published(_MODEL, "7a6fca9a0cdc728f524f588ae2ac8816b69d07f5effc4d928f79e0bac164fec7"),
}
_offered: dict[HubModel, tuple[str, Path]] = {}


def offer(encoder: str, folder: Path) -> None:
    """If `folder` is there, this process takes the encoder's files from it, and not from Hugging Face."""
    if encoder in PUBLISHED and folder.is_dir():
        _offered[source_of(encoder)] = encoder, folder.absolute()
        _is_published.cache_clear()


def place_of(source: HubModel) -> HubModel:
    """What to give transformers: `source`, or a folder with the same files."""
    if source not in _offered or not (folder := _offered[source][1]).is_dir():  # its bundle may have moved
        return source
    if not _is_published(*_offered[source]):
        remedy = "Copy the bundle again. Or delete this folder, and the encoder is downloaded."
        raise UserError(f"these files are damaged, or not those that {source.repository} has", remedy, folder)
    return HubModel(str(folder))


@cache
def _is_published(encoder: str, folder: Path) -> bool:
    """Where no cache keeps their digests, each of a dozen look-ups would read all the weights again."""
    return digest_of(folder) == PUBLISHED[encoder].digest


def digest_of(folder: Path) -> str:
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))  # macOS adds hidden ones
    listing = "".join(f"{remembered_digest(folder / name)}  {name}\n" for name in names)  # as `sha256sum` prints it
    return hashlib.sha256(os.fsencode(listing)).hexdigest()
