"""The files of a teacher from Hugging Face or from a folder: which version they are, and whose."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from fairseq_captrans.support.errors import UserError, first_line
from fairseq_captrans.support.extras import how_to_install
from fairseq_captrans.support.quiet import quiet_transformers
from fairseq_captrans.teachers.protocols import Credit

CARD = "README.md"


class HubFiles:
    """Opening them reads the configuration alone. All later reads are of the same commit."""

    def __init__(self, name: str) -> None:
        self.name, self.folder = name, Path(name) if Path(name).is_dir() else None
        self.revision: str | None = None
        with self.loading():
            config_file = self._file("config.json")
            self.revision = None if self.folder else config_file.parent.name
            self.config = self.load("AutoConfig")

    @cached_property
    def identity(self) -> str:
        if self.folder is None:
            return f"{self.name}@{self.revision}"
        # A folder's model may be trained further, and is too large to read for a digest each time.
        files = [file for file in sorted(self.folder.resolve().iterdir()) if file.is_file()]
        return json.dumps([(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files])

    @cached_property
    def card(self) -> dict[str, Any]:
        try:
            return read_card(self._file(CARD))
        except OSError:
            return {}

    @property
    def credit(self) -> Credit:
        return Credit(self.folder.resolve().name if self.folder else self.name, licence_of(self.card))

    def load(self, class_name: str, **options: Any) -> Any:
        """With a class of transformers, such as `AutoTokenizer`."""
        with self.loading():
            import transformers

            loader = getattr(transformers, class_name)
            return loader.from_pretrained(self.name, revision=self.revision, trust_remote_code=False, **options)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Turns what can go wrong with the libraries or the files into a `UserError`."""
        from safetensors import SafetensorError

        try:
            with quiet_transformers():
                yield
        except ImportError as error:
            extra = "vision" if "torchvision" in str(error).lower() else "teachers"  # for a model that reads videos too
            problem = f"the teacher needs a package that is missing ({first_line(error)})"
            raise UserError(problem, how_to_install(extra)) from error
        except (OSError, ValueError, SafetensorError) as error:
            remedy = "Give the name of a model on huggingface.co, or its whole folder; and check the connection."
            raise UserError(f"cannot load the teacher {self.name} ({first_line(error)})", remedy) from error

    def _file(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download

        return self.folder / name if self.folder else Path(hf_hub_download(self.name, name, revision=self.revision))


def read_card(path: Path) -> dict[str, Any]:
    """The front matter of a model card; nothing, if there is none that can be read."""
    from huggingface_hub import metadata_load
    from yaml import YAMLError

    with suppress(OSError, ValueError, YAMLError):
        return metadata_load(path) or {}
    return {}


def licence_of(card: dict[str, Any]) -> str | None:
    """The Hub writes `license: other`, and `license_name`, for one that is not on its list."""
    licence = card.get("license_name") or card.get("license")
    return (", ".join(map(str, licence)) if isinstance(licence, list) else licence) or None
