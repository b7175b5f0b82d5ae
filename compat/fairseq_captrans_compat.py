"""Lets the unedited fairseq 0.12.2 import on Python 3.11 and later, and on a current torch.

`import fairseq` fails before `--user-dir` is read, so the plugin cannot mend it. A `.pth` file loads this module at
every start of Python instead. It therefore imports next to nothing, and changes nothing until fairseq or hydra,
fairseq's configuration library, is imported.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

PACKAGES = ("fairseq", "hydra")


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder:
    """Finds the modules of the two packages as Python would, and mends what they need while they load."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if "hydra" in sys.modules and "hydra.conf" not in sys.modules and sys.meta_path[0] is not self:
            # Another finder has begun to load hydra, as pytest's does with its plugins. The rest must come here.
            sys.meta_path.sort(key=lambda finder: finder is not self)
        if name.partition(".")[0] not in PACKAGES:
            return None
        from importlib.machinery import PathFinder, SourceFileLoader

        spec = PathFinder.find_spec(name, path, target)
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        run_module = spec.loader.exec_module

        def exec_module(module: ModuleType) -> None:
            _restore_removed_python_names()
            if name == "fairseq":
                _restore_removed_torch_names()
            _run_with_hashable_dataclasses(run_module, module)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def _run_with_hashable_dataclasses(run_module: Any, module: ModuleType) -> None:
    """Python 3.11 refuses an unhashable default, and both packages use dataclass instances as defaults.

    Turning those into factories would not do: fairseq's `hydra_init` reads each field's `default`.
    """
    import dataclasses

    original: Any = dataclasses.dataclass
    if original.__module__ == __name__:  # an enclosing import has replaced it already
        run_module(module)
        return

    def dataclass(cls: type | None = None, /, **options: Any) -> Any:
        if cls is None:
            return lambda later: dataclass(later, **options)
        made = original(cls, **options)
        if made.__hash__ is None and made.__module__.partition(".")[0] in PACKAGES:
            made.__hash__ = object.__hash__
        return made

    dataclasses.dataclass = dataclass
    try:
        run_module(module)
    finally:
        dataclasses.dataclass = original


def _restore_removed_python_names() -> None:
    from importlib.machinery import FileFinder

    if not hasattr(FileFinder, "find_module"):  # gone in 3.12; hydra finds its plugins with it

        def find_module(finder: FileFinder, name: str) -> object:
            spec = finder.find_spec(name)
            return spec and spec.loader

        FileFinder.find_module = find_module  # type: ignore[attr-defined,assignment,unused-ignore]
    if sys.version_info >= (3, 13):  # hydra's parser, antlr4 4.8, imports from `typing.io`
        import typing

        sys.modules.setdefault("typing.io", typing)


def _restore_removed_torch_names() -> None:
    import torch

    if not hasattr(torch.jit, "script"):  # gone in 2.16; fairseq decorates functions with it
        torch.jit.script = lambda target, *_, **__: target  # type: ignore[assignment]
