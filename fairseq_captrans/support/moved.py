"""Modules that a release had under another name, by which programs may still import them."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

_PACKAGE = "fairseq_captrans."
# From the old name to today's. A folder's modules move with it.
MOVED = {
    **{name: f"support.{name}" for name in ("errors", "files", "hardware", "parallel", "progress", "quiet", "release")},
    "results_file": "support.results_file",
    "plugins": "inference.plugins",
    "demo": "workflows.demo",
    "readers": "formats",
    "corpus.detokenize": "text.detokenize",
    "corpus.hub_translator": "teachers.hub_translator",
    "corpus.manifest": "stored.manifest",
    "corpus.photo_index": "vision.photo_index",
    "corpus.scoring_files": "evaluation.scoring_files",
    "corpus.toml_table": "formats.toml_table",
    "corpus.translating": "workflows.translating",
    "inference.bundle": "stored.bundle",
    "inference.comparison": "evaluation.comparison",
    "inference.comparison_formats": "evaluation.comparison_formats",
    "inference.ensembling": "export.ensembling",
    "inference.evaluation": "evaluation.held_out",
    "inference.export": "export.bundling",
    "inference.kept_evaluations": "evaluation.kept_evaluations",
    "inference.model_card": "export.model_card",
    "inference.output": "formats.output",
    "inference.run_groups": "evaluation.run_groups",
    **{f"recipes.{name}": f"training.{name}" for name in ("claim", "continuation", "launch", "runner", "tensorboard")},
    "recipes.reproduce": "workflows.reproduce",
    "recipes.run_folder": "stored.run_folder",
    "recipes.table_file": "workflows.table_file",
}


def keep_old_imports_working() -> None:
    sys.meta_path.insert(0, _Redirect())


class _Redirect(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith(_PACKAGE):
            return None
        old = name.removeprefix(_PACKAGE)
        folder, _, module = old.partition(".")
        new = MOVED.get(old) or (folder in MOVED and f"{MOVED[folder]}.{module}")
        return ModuleSpec(name, self, loader_state=_PACKAGE + new) if new else None

    def exec_module(self, module: ModuleType) -> None:
        """An import gives whatever `sys.modules` holds afterwards, so both names lead to one module."""
        assert module.__spec__ is not None
        sys.modules[module.__name__] = import_module(module.__spec__.loader_state)
