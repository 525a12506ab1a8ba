"""What follows from a bench file, for `hil inspect`."""

from dataclasses import asdict
from typing import Any

from hil.benchfile import BenchFile
from hil.benchfile.consistency import Unread
from hil.benchfile.inspection.review import review
from hil.benchfile.inspection.stops import footprints
from hil_devices.drivers.registry import SHIPPED
from hil_sim.layout.modes import guided_modes
from hil_sim.layout.parts import Fibre, Gap


def summarise(file: BenchFile) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": file.name, "wavelength_m": file.wavelength_m, "path": list(file.path)}
    facts["devices"] = {
        name: {"kind": entry.kind, "driver": entry.driver and entry.driver.name, **entry.spec.model_dump()}
        for name, entry in file.devices.items()
    }
    if gaps := file.parts_of(Gap):
        facts["gaps_m"] = {name: gap.length_m for name, gap in gaps.items()}
    if len(fibres := file.parts_of(Fibre)) == 1:
        (fibre,) = fibres.values()
        facts["v_number"] = fibre.v_number(file.wavelength_m)
        facts["modes_per_polarisation"] = len(guided_modes(fibre, file.wavelength_m))
        lights = footprints(file, "dmd", "slm", "camera")
        facts["core_px"] = {device: light.diameter_px for device, light in lights.items()}
    if code := _code_named(file):
        facts["code_not_run"] = code
    return facts


def verdicts(file: BenchFile) -> dict[str, Any]:
    found = review(file)
    return {
        "findings": [asdict(finding) for finding in found.findings],
        "changes": found.changes,
        "not_judged": found.not_judged,
        "supports": [name for name, lacks in found.lacks.items() if not lacks],
        "lacks": {name: lacks for name, lacks in found.lacks.items() if lacks},
    }


def _code_named(file: BenchFile) -> list[str]:
    """What a run would import."""
    parts = [part.kind for part in file.parts_of(Unread).values()]
    drivers = [entry.driver.name for entry in file.devices.values() if entry.driver]
    scenarios = [name for name in (*file.scenarios, *file.limits) if ":" in name]
    kinds = [entry.kind for entry in file.devices.values() if ":" in entry.kind]
    return sorted({*parts, *kinds, *(name for name in drivers if name not in SHIPPED), *scenarios})
