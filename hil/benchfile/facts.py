"""What follows from a bench file, for `hil inspect`."""

from typing import Any

from hil.benchfile import BenchFile
from hil.benchfile.consistency import Unread
from hil.benchfile.footprint import footprint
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
        ((name, fibre),) = fibres.items()
        facts["v_number"] = fibre.v_number(file.wavelength_m)
        facts["modes_per_polarisation"] = len(guided_modes(fibre, file.wavelength_m))
        panels = [
            device
            for device in (*file.names("dmd"), *file.names("slm"))
            if device in dict(file.layout.route(name))
        ]
        cameras = [device for device in file.names("camera") if name in dict(file.layout.route(device))]
        stretches = {panel: (panel, name) for panel in panels} | {
            camera: (name, camera) for camera in cameras
        }
        facts["core_px"] = {
            device: footprint(file, device).diameter_px
            for device, ends in stretches.items()
            if not _has_unread_part(file, *ends)
        }
    if code := _code_named(file):
        facts["code_not_run"] = code
    return facts


def _has_unread_part(file: BenchFile, start: str, end: str) -> bool:
    names = [name for name, _ in file.layout.route(end)]
    return not file.parts_of(Unread).keys().isdisjoint(names[names.index(start) :])


def _code_named(file: BenchFile) -> list[str]:
    """What a run would import."""
    parts = [part.kind for part in file.parts_of(Unread).values()]
    drivers = [entry.driver.name for entry in file.devices.values() if entry.driver]
    scenarios = [name for name in (*file.scenarios, *file.limits) if ":" in name]
    kinds = [entry.kind for entry in file.devices.values() if ":" in entry.kind]
    return sorted({*parts, *kinds, *(name for name in drivers if name not in SHIPPED), *scenarios})
