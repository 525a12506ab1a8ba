"""From a test's `bench` and `fault` markers to the bench file that it runs on."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from hil.benchfile import BenchFile, load_bench, with_faults
from hil.benchfile.consistency import Unread
from hil.benchfile.loading import parse_overrides
from hil.benchfile.validation import choose, import_named
from hil.plugin.options import default_bench
from hil_devices.errors import InputError
from hil_devices.kinds.shipped import KINDS
from hil_sim.layout.parts import PARTS, Part, Screen


def _bench_marker(preset_or_file: Any = None, overrides: Any = (), needs: Any = ()) -> None:
    """The arguments that `@pytest.mark.bench` takes."""


def _fault_marker(name: Any, frame: Any = None, device: Any = None) -> None:
    """The arguments that `@pytest.mark.fault` takes."""


def bench_file(item: pytest.Item) -> BenchFile:
    """Skips the test if the bench lacks what it needs."""
    config, marked = item.config, _merged_bench_markers(item)
    name, folder = marked.get("preset_or_file"), item.path.parent
    if name is None:
        name, folder = default_bench(config), config.rootpath
    if not isinstance(name, str | Path):
        raise InputError(f"@pytest.mark.bench: the bench must be a preset or a file, not {name!r}")
    source = folder / name if Path(name).suffix else name
    file = load_bench(config.getoption("hil_bench") or source)
    needs, beside = marked.get("needs", ()), (folder / name).parent
    try:
        file = load_bench(file, marked["overrides"])
    except InputError:
        _skip_without(needs, beside, file)  # the overrides may be for the very part that it lacks
        raise
    faults = [_arguments(mark, _fault_marker) for mark in item.iter_markers("fault")]
    _skip_without(needs, beside, file)
    return with_faults(file, faults)


def _merged_bench_markers(item: pytest.Item) -> dict[str, Any]:
    """The nearest marker wins, for each argument and overridden key. Those for another bench give nothing."""
    # pytest lists a parameter's marks after the function's, although they are more particular.
    of_parameters = item.callspec.marks if hasattr(item, "callspec") else []
    marks = sorted(item.iter_markers("bench"), key=lambda mark: all(mark is not m for m in of_parameters))
    nearest_first = [
        {name: value for name, value in _arguments(mark, _bench_marker).items() if value is not None}
        for mark in marks
    ]
    benches = [str(given["preset_or_file"]) for given in nearest_first if "preset_or_file" in given]
    merged: dict[str, Any] = {}
    overrides: dict[str, Any] = {}
    for given in reversed(nearest_first):
        if "preset_or_file" in given and Path(str(given["preset_or_file"])) != Path(benches[0]):
            continue
        merged |= given
        for key, value in parse_overrides(given.get("overrides", ())):
            overrides.pop(key, None)  # so that it is applied after any table that holds it
            overrides[key] = value
    return merged | {"overrides": overrides}


def _arguments(mark: pytest.Mark, form: Callable[..., None]) -> dict[str, Any]:
    signature = inspect.signature(form)
    for name in mark.kwargs:
        choose(signature.parameters, name, f"@pytest.mark.{mark.name}: the argument")
    try:
        return signature.bind(*mark.args, **mark.kwargs).arguments
    except TypeError as error:
        raise InputError(f"@pytest.mark.{mark.name}({', '.join(signature.parameters)}): {error}") from None


def _needed_kinds(needs: Any, folder: Path) -> set[str]:
    what = "@pytest.mark.bench: needs"
    needs = [needs] if isinstance(needs, str) else needs
    if not isinstance(needs, list | tuple | set | frozenset) or not all(isinstance(n, str) for n in needs):
        raise InputError(f'{what} must be a list of kinds, such as ["dmd"], not {needs!r}')
    imported = {name: import_named(name, folder, what) for name in needs if ":" in name}
    parts = [part for part in _subclasses(Part) if part not in (Screen, Unread)]
    named = PARTS | {_kind_of(part): part for part in parts} | imported
    known = {kind: kind for kind in KINDS} | {name: _kind_of(p) for name, p in named.items() if p in parts}
    return {choose(known, name, f"{what}: the kind") for name in needs}


def _subclasses(base: type[Part]) -> Iterator[type]:
    for subclass in base.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def _kind_of(part: type) -> str:
    return part.__name__.lower()


def _skip_without(needs: Any, folder: Path, file: BenchFile) -> None:
    devices = {entry.kind for entry in file.devices.values()}
    parts = {_kind_of(type(part)) for part in file.parts.values()}
    if missing := _needed_kinds(needs, folder) - devices - parts:
        pytest.skip(f"the bench {file.name!r} has no {', '.join(sorted(missing))}")
