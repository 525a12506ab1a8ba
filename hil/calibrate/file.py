"""`calibration.json`: the facts about each device, and the nominal figures that they hold for."""

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, JsonValue

from hil.bench.facts import FACT_KINDS, Fact, Facts, Key, Matrix, by_device
from hil.benchfile.validation import choose, read_json, validate
from hil.calibrate.format_1 import FORMAT_1_KINDS, Tables
from hil_devices.errors import InputError
from hil_devices.settings import Settings

Geometry = dict[str, JsonValue]

_STORED_KINDS = {name: kind for name, kind in FACT_KINDS.items() if kind is not Matrix}
"""A matrix is left out, since it goes stale within the hour."""


class CalibrationHeader(Settings):
    """Enough of a file of any format to tell how to read the rest."""

    model_config = ConfigDict(extra="ignore")

    format: Literal[1, 2] = 1
    kind: Literal["fibre", "free space"] = "fibre"
    """Only format 1 has kinds."""


class CalibrationFile(Settings):
    format: Literal[2] = 2
    geometry: Geometry
    devices: list[str]
    facts: Tables


def write_calibration(geometry: Geometry, devices: list[str], facts: Facts) -> str:
    tables: Tables = {
        device: {name: fact.model_dump() for name, fact in known.items() if name in _STORED_KINDS}
        for device, known in by_device(facts).items()
        if device in devices
    }
    return CalibrationFile(geometry=geometry, devices=devices, facts=tables).model_dump_json()


def read_calibration(path: Path, geometry: Geometry, devices: list[str]) -> dict[Key, Fact]:
    """The facts in a file of any format, which must have been made for this geometry and these devices."""
    header = read_json(CalibrationHeader, path)
    if header.format == 1:
        old = read_json(FORMAT_1_KINDS[header.kind], path)
        file = CalibrationFile(geometry=old.geometry, devices=devices, facts=old.tables(devices))
    else:
        file = read_json(CalibrationFile, path)
    was, now = {**file.geometry, "devices": file.devices}, {**geometry, "devices": devices}
    if changed := [name for name in now if was.get(name) != now[name]]:
        changes = "; ".join(f"{name} was {was.get(name, 'absent')}, not {now[name]}" for name in changed)
        raise InputError(f"{path} is for another bench: {changes}")
    try:
        return _facts(file)
    except InputError as error:
        raise InputError(f"{path} is damaged:\n{error}") from None


def _facts(file: CalibrationFile) -> dict[Key, Fact]:
    facts: dict[Key, Fact] = {}
    for device, tables in file.facts.items():
        choose(dict.fromkeys(file.devices), device, "the device")
        for name, table in tables.items():
            kind = choose(_STORED_KINDS, name, "the fact")
            facts[kind, device] = validate(kind, table, f"facts.{device}.{name}")
    return facts
