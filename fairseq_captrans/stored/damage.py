"""What to tell the user about a damaged file of a stored folder."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from fairseq_captrans.support.errors import UserError

Shape = TypeVar("Shape")


def damaged(path: Path, cause: object) -> UserError:
    return UserError(f"this file is damaged ({cause})", remedy_in(path.parent), path)


def read_json_as(shape: type[Shape], path: Path) -> Shape:
    """A file that does not have this shape is damaged."""
    from pydantic import TypeAdapter, ValidationError  # not at the top: `captrans --help` imports this module

    try:
        return TypeAdapter(shape).validate_json(path.read_bytes())
    except ValidationError as error:
        raise damaged(path, error.errors()[0]["msg"]) from error


def remedy_in(folder: Path) -> str:
    """A manifest or a dictionary may be a bundle's, a run's or prepared data's, and each is mended in its own way."""
    if (folder / "bundle.json").exists():
        return "Copy the bundle again, or run `captrans export` again, into a new folder."
    if (folder / "onnx.json").exists():
        return "Copy the folder again, or run `captrans export --format onnx` again, into a new folder."
    if (folder / "checkpoint_best.pt").exists():
        data = folder / "data" if (folder / "data").is_dir() else "the prepared data that it was trained on"
        return f"Copy the run again, or copy the file of this name from {data}."
    return "Copy the whole folder again, or run `captrans prepare` again, into a new folder."
