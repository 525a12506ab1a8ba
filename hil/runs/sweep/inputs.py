"""The files and code that a sweep's points depend on, so that one table never mixes two versions of them."""

import hashlib
import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hil.benchfile import BenchFile
from hil.benchfile.scenarios.schema import Scenario
from hil.runs.sweep.modules import user_sources
from hil.scenarios import find_scenario
from hil_devices.errors import InputError
from hil_models.datasets.companions import companions


class Inputs:
    def __init__(self, bench_folder: Path, out: Path) -> None:
        self._bench_folder, self._out = bench_folder.resolve(), out.resolve()
        self._paths: dict[Path, None] = {}  # a set that keeps its order
        self._modules: set[str] = set()
        self._others: dict[str, str] = {}
        self._known: dict[tuple[Any, ...], bytes] = {}
        with suppress(metadata.PackageNotFoundError):
            self._others["the version of optics-hil"] = metadata.version("optics-hil")

    def add(self, file: BenchFile, scenario: Scenario, changes: Mapping[str, Any]) -> None:
        """One point's inputs. A scenario may run others, so their options count too."""
        others = [find_scenario(name, file.folder) for name in file.scenarios if name != scenario.name]
        options = [scenario.options_for(file, changes), *(other.options_for(file) for other in others)]
        for value in _values([file.devices, file.parts, file.calibration, options]):
            if isinstance(value, BaseModel):
                self._add_module(type(value).__module__)
            elif isinstance(value, Path):
                self._add_path(value)
        for body in (each.body for each in (scenario, *others)):
            self._add_module(body.__module__)
            if body.__module__ == "__main__" and body.__name__ not in self._others:
                with suppress(OSError):  # a notebook's scenario has source, but no file
                    self._others[body.__name__] = hashlib.sha256(inspect.getsource(body).encode()).hexdigest()

    def digests(self) -> dict[str, str]:
        return {self._name(path): self._digest(path) for path in self._paths} | self._others

    def changed_from(self, earlier: Mapping[str, str]) -> list[str]:
        return sorted({name for name, _ in self.digests().items() ^ earlier.items()})

    def _name(self, path: Path) -> str:
        """From the bench's folder, so that a project can be moved between two sittings."""
        inside = path.is_relative_to(self._bench_folder)
        return (path.relative_to(self._bench_folder) if inside else path).as_posix()

    def _add_path(self, value: Path) -> None:
        """A `File` is absolute by now. A user's plain `Path` may start from either folder."""
        with suppress(OSError, RuntimeError, ValueError):  # nothing has checked a plain `Path`
            for path in (self._bench_folder / value.expanduser(), value):
                if (path.is_file() or path.is_dir()) and not path.resolve().is_relative_to(self._out):
                    self._paths[path.resolve()] = None

    def _add_module(self, name: str) -> None:
        if name not in self._modules:
            self._modules.add(name)
            self._paths |= dict.fromkeys(user_sources(name))

    def _files(self, path: Path) -> list[Path]:
        return [file for file in companions(path) if not file.is_relative_to(self._out)]

    def _digest(self, path: Path) -> str:
        """It is asked after every point, so a file is read again only if it was touched."""
        total = hashlib.sha256()
        try:
            for file in self._files(path):
                stat = file.stat()
                state = file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
                if state not in self._known:
                    with file.open("rb") as stream:
                        self._known[state] = hashlib.file_digest(stream, "sha256").digest()
                # A picture's folder is its label.
                name = file.relative_to(path).as_posix() if path.is_dir() else ""
                total.update(name.encode(errors="replace") + self._known[state])
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        return total.hexdigest()


def _values(value: Any) -> Iterator[Any]:
    """`value`, and everything in it."""
    yield value
    if isinstance(value, BaseModel) or is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _values(item)
