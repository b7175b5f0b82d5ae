"""In which numbers a pretrained tower computes."""

from __future__ import annotations

from importlib.util import find_spec

from fairseq_captrans.support.errors import UserError
from fairseq_captrans.support.progress import say
from fairseq_captrans.vision.encoder_names import has_int8, is_grid, source_of

PRECISIONS = ("auto", "fp32", "bf16", "int8")


def check_precision(name: str) -> None:
    if name not in PRECISIONS:
        raise UserError(f"unknown precision {name!r}", f"Choose one of: {', '.join(PRECISIONS)}.")


def precision_for(encoder: str, asked: str = "auto") -> str:
    """The precision in which the encoder will run. `auto` is the fastest that it has on this machine."""
    check_precision(asked)
    if asked == "fp32" or (asked == "int8" and has_int8(encoder)):
        return asked
    if not (is_grid(encoder) and source_of(encoder).repository):  # rounding would change which objects are chosen
        chosen = "fp32"
    else:
        chosen = "bf16" if asked == "bf16" else _fastest(encoder)
    if asked not in ("auto", chosen):
        say(f"warning: the encoder {encoder} has no {asked}, and runs in {chosen}")
    return chosen


def _fastest(encoder: str) -> str:
    from fairseq_captrans.support.hardware import best_device, resolve_precision

    device = best_device()
    if has_int8(encoder) and device.type == "cpu":
        if find_spec("onnxruntime") and find_spec("onnx"):
            return "int8"
        say(f"warning: {encoder} is faster in int8, which `pip install 'fairseq-captrans[encoders]'` adds")
    return resolve_precision(device)
