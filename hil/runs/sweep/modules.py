"""The source files of a user's own code, found without running any of it."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

_OUR_PACKAGES = ("hil", "hil_models", "hil_sim", "hil_devices")
_LIBRARIES = [Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "purelib", "platlib")]


def user_sources(module: str) -> list[Path]:
    """The file of `module`, and of each module that it imports, however deep, other than a library's."""
    package = module.partition(".")[0]
    found: list[Path] = []
    names = [module]
    for name in names:
        top = name.partition(".")[0]
        path = None if top in _OUR_PACKAGES else _source(name)
        if path and path not in found and (top == package or not any(map(path.is_relative_to, _LIBRARIES))):
            found.append(path)
            parent = name.rpartition(".")[0]
            names += [parent, *_imports(path, name if path.stem == "__init__" else parent)]
    return found


def _source(name: str) -> Path | None:
    loaded = getattr(sys.modules.get(name), "__file__", None)
    stems = [Path(root, *name.split(".")) for root in sys.path] if name else []
    unloaded = (path for stem in stems for path in (stem / "__init__.py", Path(f"{stem}.py")))
    return next((path.resolve() for path in ([Path(loaded)] if loaded else unloaded) if path.is_file()), None)


def _imports(path: Path, package: str) -> Iterator[str]:
    """Those inside functions too. What follows `from x import` may be a module, so it is tried as one."""
    try:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
    except (SyntaxError, ValueError, ImportError):  # compiled or broken: the file itself still counts
        return
