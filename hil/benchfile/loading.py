"""From a preset's name or a TOML file to a checked `BenchFile`."""

import copy
import re
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from hil.benchfile.consistency import Unread, UnreadDevice, check_bench
from hil.benchfile.scenarios.schema import own_scenario
from hil.benchfile.scenarios.shipped import SHIPPED
from hil.benchfile.tables import BenchFile, DeviceEntry, Document
from hil.benchfile.validation import choose, import_named, importable, validate, worded
from hil_devices.drivers.options import DriverOptions
from hil_devices.drivers.registry import SHIPPED as SHIPPED_DRIVERS
from hil_devices.drivers.registry import check_driver_name, find_driver, parse_driver
from hil_devices.errors import InputError
from hil_devices.kinds.kind import Kind, kind_of
from hil_devices.kinds.shipped import KINDS, MODELS
from hil_devices.settings import Settings
from hil_models.reading import reading
from hil_sim.layout.figures import with_figures
from hil_sim.layout.parts import PARTS, Part, Splitter

Overrides = Iterable[str] | Mapping[str, Any]

_PRESETS = Path(__file__).with_name("presets")
_MAX_BYTES = 2**20
_PERCENT = re.compile(r"[+-]\d+(\.\d+)?%")


def preset_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def preset_path(name: str) -> Path:
    return _PRESETS / f"{choose({known: known for known in preset_names()}, name, 'the preset')}.toml"


def load_bench(source: str | Path | BenchFile, overrides: Overrides = ()) -> BenchFile:
    """Read a preset or a file, or vary a loaded one.

    Args:
        overrides: "dotted.key=value" texts, as `--set` takes them, or a mapping from dotted keys to values.
            A value of None removes its key.
    """
    if isinstance(source, BenchFile):
        if not overrides:
            return source
        varied = bench_from_table(source.table, source.folder, source.name, overrides)
        return replace(varied, is_preset=source.is_preset)
    return _load(source, overrides, run_code=True)


def look_at_bench(source: str | Path, overrides: Overrides = ()) -> BenchFile:
    """As `load_bench`, but no code that the file names is imported, so its tables go unchecked."""
    return _load(source, overrides, run_code=False)


def modules_beside(file: BenchFile) -> AbstractContextManager[None]:
    """Lets a user's parts and drivers import their neighbours. A file that names none opens no folder."""
    names = [entry.driver.name for entry in file.devices.values() if entry.driver]
    has_own_parts = any(type(part) not in PARTS.values() for part in file.parts.values())
    has_own_kinds = any(kind_of(entry.spec) not in KINDS.values() for entry in file.devices.values())
    return (
        importable(file.folder)
        if has_own_parts or has_own_kinds or any(":" in name for name in names)
        else nullcontext()
    )


def _load(source: str | Path, overrides: Overrides, run_code: bool) -> BenchFile:
    path = Path(source)
    is_preset = not path.is_file() and not path.suffix and len(path.parts) == 1
    folder = Path.cwd() if is_preset else path.resolve().parent
    path = preset_path(str(source)) if is_preset else path
    file = bench_from_table(_read(path), folder, path.stem, overrides, run_code=run_code)
    return replace(file, is_preset=is_preset)


def _read(path: Path) -> dict[str, Any]:
    with reading(path, "a TOML bench file in UTF-8"):
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"{path} is larger than a bench file may be, {_MAX_BYTES:,} bytes")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def with_faults(file: BenchFile, faults: Iterable[str | Mapping[str, Any]]) -> BenchFile:
    """Add faults, each a table or a text "NAME[:DEVICE][@FRAME]"."""
    tables = [_parse_fault(fault) if isinstance(fault, str) else fault for fault in faults]
    return load_bench(file, {"faults": [*file.table.get("faults", []), *tables]}) if tables else file


def _parse_fault(text: str) -> dict[str, Any]:
    rest, _, frame = text.partition("@")
    name, _, device = rest.partition(":")
    given = {"name": name, "device": device, "frame": int(frame) if frame.isdecimal() else frame}
    return {key: value for key, value in given.items() if value != ""}


def bench_from_table(
    table: Mapping[str, Any], folder: Path, name: str, overrides: Overrides = (), *, run_code: bool = True
) -> BenchFile:
    table = copy.deepcopy(dict(table))
    for key, value in parse_overrides(overrides):
        _assign(table, key, value)
    document = validate(Document, table, "", folder)
    devices = {key: _device(key, dict(entry), folder, run_code) for key, entry in document.devices.items()}
    parts = {
        key: _part(key, entry, folder, run_code) for key, entry in document.optics.items() if key != "path"
    }
    file = BenchFile(
        document.name or name,
        table,
        folder,
        document.wavelength_m,
        devices,
        parts,
        _path(document.optics.get("path"), devices, parts),
        document.safety,
        document.acquisition,
        document.calibration,
        document.scenarios,
        document.limits,
        document.faults,
    )
    check_bench(file)
    for section in ("scenarios", "limits"):
        for scenario_name in getattr(file, section):
            if run_code or ":" not in scenario_name:
                what, is_own = f"{section}: the scenario", ":" in scenario_name
                scenario = (
                    own_scenario(scenario_name, folder, what)
                    if is_own
                    else choose(SHIPPED, scenario_name, what)
                )
                scenario.options_for(file)
                scenario.limits_for(file)
    return file


def parse_overrides(overrides: Overrides) -> list[tuple[str, Any]]:
    """Each dotted key with its value, in order."""
    given = [overrides] if isinstance(overrides, str) or not isinstance(overrides, Iterable) else [*overrides]
    if not all(isinstance(key, str) for key in given):
        raise InputError(f'overrides must be like {{"optics.fibre.na": 0.2}}, not {overrides!r}')
    return [*overrides.items()] if isinstance(overrides, Mapping) else [*map(_parse_override, given)]


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"--set takes KEY=VALUE, such as optics.fibre.na=0.2, not {text!r}")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), value.strip()  # a shell has taken the quotes off a string


def _assign(table: dict[str, Any], key: str, value: Any) -> None:
    *parents, last = key.split(".")
    for depth, parent in enumerate(parents, start=1):
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise InputError(f"{key}: {'.'.join(parents[:depth])} is a value, not a table")
    if value is None:
        table.pop(last, None)
    else:
        table[last] = str(value) if isinstance(value, Path) else copy.deepcopy(value)


def _device(name: str, table: dict[str, Any], folder: Path, run_code: bool) -> DeviceEntry:
    key = f"devices.{name}"
    own = {word: table.pop(word, None) for word in ("model", "kind", "setup", "driver", "emulator")}
    if own["model"] is not None:
        model = choose(MODELS, own["model"], f"{key}.model")
        kind, table = kind_of(model), model.model_dump() | table
        if own["kind"] not in (None, kind.name):
            raise InputError(f"{key}.kind: a {own['model']} is a {kind.name}, not {own['kind']!r}")
    elif isinstance(own["kind"], str) and ":" in own["kind"]:
        if not run_code:
            return DeviceEntry(own["kind"], UnreadDevice(), Settings(), None, Settings())
        if not isinstance(kind := import_named(own["kind"], folder, f"{key}.kind"), Kind):
            raise InputError(f"{key}.kind: {own['kind']!r} must be a hil.Kind")
    else:
        kind = choose(KINDS, own["kind"] or name, f"{key} needs a `model` or a `kind`: the kind")
    tables: dict[str, Any] = {word: {} if given is None else given for word, given in own.items()}
    with nullcontext() if kind in KINDS.values() else importable(folder):
        truth_table = kind.truth_table()
    spec = validate(kind.spec, table, key, folder, also=own)
    return DeviceEntry(
        kind.name,
        spec,
        validate(kind.setup, tables["setup"], f"{key}.setup", folder),
        _driver(f"{key}.driver", kind.name, own["driver"], folder, run_code),
        _truth(truth_table, spec, tables["emulator"], f"{key}.emulator", folder),
    )


def _driver(key: str, kind: str, table: Any, folder: Path, run_code: bool) -> DriverOptions | None:
    if table is None:
        return None
    if not isinstance(table, dict):
        raise InputError(f'{key}: must be a table such as {{ name = "display" }}, not {table!r}')
    name = table.get("name")
    if run_code and isinstance(name, str) and ":" in name:
        import_named(name, folder, f"{key}.name")
    try:
        name = check_driver_name(name)
        if not run_code and name not in SHIPPED_DRIVERS:
            return DriverOptions(name=name)
        schema = find_driver(name).options
    except InputError as error:
        raise InputError(f"{key}.name: {error}") from None
    with worded(schema, key):
        return parse_driver(kind, table)


def _part(name: str, table: Any, folder: Path, run_code: bool) -> Part:
    key = f"optics.{name}"
    if not isinstance(table, dict):
        raise InputError(f"{key}: unknown key. Allowed: path, or a table that describes a part")
    table = dict(table)
    kind = table.pop("kind", name)
    if isinstance(kind, str) and ":" in kind:
        if not run_code:
            return Unread(kind=kind)
        part_type = import_named(kind, folder, f"{key}.kind")
        if not (isinstance(part_type, type) and issubclass(part_type, Part)):
            raise InputError(f"{key}.kind: {kind!r} must be a subclass of hil.Part or hil.Screen")
    else:
        part_type = choose(PARTS, kind, f"{key}: the kind")
    truth_table = part_type.model_fields["emulator"].annotation
    if "emulator" in table and isinstance(truth_table, type) and issubclass(truth_table, Settings):
        given = table.pop("emulator")
        nominal = validate(part_type, table, key, folder, also=["kind"])
        table["emulator"] = _truth(truth_table, nominal, given, f"{key}.emulator", folder)
    return validate(part_type, table, key, folder, also=["kind"])


def _truth(truth_table: type[Settings], nominal: Settings, table: Any, key: str, folder: Path) -> Settings:
    """An `emulator` table. A figure given as "+3%" follows the nominal one when that is edited."""
    if isinstance(table, dict):
        table = dict(table)
        for name, figure in nominal:
            if isinstance(figure, float) and isinstance(error := table.get(name), str):
                if not _PERCENT.fullmatch(error):
                    raise InputError(
                        f'{key}.{name}: must be a number, or an error such as "+3%", not {error!r}'
                    )
                table[name] = figure * (1 + float(error[:-1]) / 100)
    return validate(with_figures(truth_table, type(nominal)), table, key, folder)


def _path(given: Any, devices: Mapping[str, DeviceEntry], parts: Mapping[str, Part]) -> tuple[str, ...]:
    if given is None:
        if any(isinstance(part, Splitter) and part.branch for part in parts.values()):
            raise InputError("optics.path: a value is required on a bench with branches")

        def of(*kinds: str) -> list[str]:
            return [name for kind in kinds for name, entry in devices.items() if entry.kind == kind]

        ends = [name for name, entry in devices.items() if kind_of(entry.spec).ends_path]
        return (
            *of("laser", "shutter", "dmd", "slm"),
            *parts,
            *sorted(ends, key=lambda name: devices[name].kind),
        )
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise InputError(f"optics.path: must be a list of names, not {given!r}")
    return tuple(given)
