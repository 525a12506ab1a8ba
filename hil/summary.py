"""What follows from a bench file, for `hil inspect`."""

from typing import Any

from hil.benchfile import BenchFile
from hil.fibre.geometry import footprint
from sim.optics.fibre import solve_modes
from sim.parts import Fibre, Gap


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
        facts["modes_per_polarisation"] = len(solve_modes(fibre.core_diameter_m, fibre.na, file.wavelength_m))
        panels = [
            device
            for device in (*file.names("dmd"), *file.names("slm"))
            if device in dict(file.layout.route(name))
        ]
        cameras = [device for device in file.names("camera") if name in dict(file.layout.route(device))]
        facts["core_px"] = {device: footprint(file, device).diameter_px for device in panels + cameras}
    return facts
