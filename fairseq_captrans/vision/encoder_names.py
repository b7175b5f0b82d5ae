"""The encoders: what a user writes for each, and the one spelling that stores, `DATA` and checkpoints keep."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path
from typing import NamedTuple

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.vision.weights_file import DIGITS, remember_weights

DEFAULT_ENCODER = "siglip"
IMPORTED = "bottom-up"
SIDE = 224  # of the square that SigLIP and DINOv2 see


class HubModel(NamedTuple):
    """Where on Hugging Face an encoder's weights are."""

    repository: str | None = None
    revision: str | None = None


class EncoderKind(NamedTuple):
    builder: str | None  # "module:Class" in this folder, called with the stored name; None for imported features
    source: HubModel = HubModel()
    is_grid: bool = False
    leads_with_pooled: bool = False  # its first region stands for the whole photo
    has_text_tower: bool = False
    converter: str | None = None  # the function of conversion/towers.py that writes it in int8
    resample: str = "bicubic"  # Pillow's filter, as in its training
    written_endings: tuple[str, ...] = ("",)
    stored_ending: str = ""  # a pattern. A name may come from a stranger's checkpoint, so it holds no path or address


# Never change a source: stores, runs and bundles count on a name giving the same features for ever.
ENCODERS = {
    DEFAULT_ENCODER: EncoderKind(
        "siglip:SiglipEncoder",
        HubModel("google/siglip-base-patch16-224", "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"),
        is_grid=True,
        leads_with_pooled=True,
        has_text_tower=True,
        converter="write_siglip",
    ),
    "siglip2": EncoderKind(
        "siglip:SiglipEncoder",
        HubModel("google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"),
        is_grid=True,
        leads_with_pooled=True,
        has_text_tower=True,
        converter="write_siglip",
        resample="bilinear",
    ),
    "dinov2": EncoderKind(
        "dinov2:Dinov2Encoder",
        HubModel("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
        is_grid=True,
        leads_with_pooled=True,
        converter="write_dinov2",
    ),
    "detr": EncoderKind(
        "detr:DetrEncoder", HubModel("facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b")
    ),
    "faster-rcnn": EncoderKind(
        "faster_rcnn:FasterRcnnEncoder", written_endings=("", ":FILE"), stored_ending=f"(@[0-9a-f]{{{DIGITS}}})?"
    ),
    "timm": EncoderKind(
        "timm_grid:TimmEncoder",
        HubModel("timm/{}"),
        is_grid=True,
        written_endings=(":NAME",),
        stored_ending=r":\w[\w.-]*",
    ),
    "pixels": EncoderKind("pixels:PixelEncoder", is_grid=True),
    IMPORTED: EncoderKind(None, stored_ending=r"(:[\w.-]+)?"),
}
CHOICES = tuple(name + ending for name, kind in ENCODERS.items() for ending in kind.written_endings)
_UNKNOWN = EncoderKind(None)


def kind_of(name: str) -> EncoderKind:
    """Of a stored name."""
    if (kind := _find(name)) is _UNKNOWN:
        raise UserError(f"unknown encoder {name!r}", f"Choose one of: {', '.join(CHOICES)}.")
    return kind


def _find(name: str) -> EncoderKind:
    """A store may name an encoder that is not ours. Its models still train, and are exported and reported on."""
    return next((kind for key, kind in ENCODERS.items() if re.fullmatch(key + kind.stored_ending, name)), _UNKNOWN)


def source_of(name: str) -> HubModel:
    repository, revision = _find(name).source
    return HubModel(repository and repository.format(name.partition(":")[2]), revision)


def resolve_encoder(written: str, folder: Path = Path()) -> str:
    """The name to store, which resolves to itself. A weights file is looked for from `folder`."""
    kind, _, detail = written.partition(":")
    if kind == "faster-rcnn" and detail:
        return f"{kind}@{remember_weights(folder / os.path.expanduser(detail))}"
    name = written.replace("timm:timm/", "timm:")  # as Hugging Face lists it
    kind_of(name)
    if kind == "timm" and "." not in name:  # its default weights may change with timm's next release
        from fairseq_captrans.vision.timm_grid import with_default_tag

        return f"timm:{with_default_tag(name.removeprefix('timm:'))}"
    return name


def is_imported(name: str) -> bool:
    return name.partition(":")[0] == IMPORTED


def is_grid(name: str) -> bool:
    return _find(name).is_grid


def leads_with_pooled(name: str) -> bool:
    return _find(name).leads_with_pooled


def has_text_tower(name: str) -> bool:
    return _find(name).has_text_tower


def has_int8(name: str) -> bool:
    return _find(name).converter is not None


def as_file_name(name: str) -> str:
    """Fit for any file system, and different for different names even where case is ignored."""
    plain = re.sub(r"[^a-z0-9-]", "-", name)[:60]
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
