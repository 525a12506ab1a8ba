"""Closed-loop optics scenarios that run on emulators and on the bench.

`__init__.pyi` lists the public names. Each is imported on first use, so that the command line and the pytest
plugin start at once. This is the scheme of `lazy_loader`, which cannot take a name from another package.
"""

import ast
from importlib import import_module
from pathlib import Path

_HOME = {
    alias.name: statement.module
    for statement in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(statement, ast.ImportFrom)
    for alias in statement.names
}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> object:
    if name not in _HOME:
        raise AttributeError(f"module 'hil' has no attribute {name!r}")
    return getattr(import_module(_HOME[name]), name)


def __dir__() -> list[str]:
    return __all__
