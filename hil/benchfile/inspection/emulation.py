"""What only the emulators would stumble on. No other check reads an `emulator` table."""

import math
from collections.abc import Iterator

from hil.benchfile.inspection import stops
from hil.benchfile.inspection.finding import Changes, Finding, cured_by, rounded
from hil.benchfile.tables import BenchFile
from hil_devices.errors import InputError
from hil_sim.emulation.sampling import check_angles
from hil_sim.layout.parts import Fibre, Medium
from hil_sim.optics.sizes import MAX_EMULATED_MODES

_TOLERANCES = {"transmission": 3.0, "share": 10.0, "waist_m": 1 / 0.7}
_TOLERANCE = 1 / 0.9  # the largest ratio of any other truth to its nominal figure, on an ordinary bench


def check_truths(file: BenchFile) -> Iterator[Finding]:
    """A preset's truth stays behind when its nominal figure is edited."""
    for name, part in file.parts.items():
        for key, truth in part.emulator:
            nominal = getattr(part, key, None)
            if not (isinstance(nominal, int | float) and nominal and truth):
                continue
            if max(truth / nominal, nominal / truth) > _TOLERANCES.get(key, _TOLERANCE) * (1 + 1e-9):
                yield cured_by(
                    {f"optics.{name}.emulator.{key}": nominal},
                    f"The emulator would use {truth:g}, which is far from the file's {nominal:g}.",
                )


def truths_in_step(file: BenchFile, changes: Changes) -> Changes:
    """The truths that go with changed figures, each as far from nominal as it was."""
    moved = {}
    for dotted, value in changes.items():
        section, name, key, *_ = [*dotted.split("."), "", ""]
        if section == "optics" and name in file.parts:
            part = file.parts[name]
            for truth_key in (key, key.replace("length_m", "length_error_m")):
                truth = getattr(part.emulator, truth_key, None)
                if truth and isinstance(nominal := getattr(part, key), int | float) and nominal:
                    scaled = rounded(truth * value / nominal)
                    is_share = key in ("transmission", "share")
                    moved[f"optics.{name}.emulator.{truth_key}"] = min(scaled, 1.0) if is_share else scaled
    return moved


def check_modes(file: BenchFile) -> Iterator[Finding]:
    for name, medium in file.parts_of(Medium).items():
        modes = medium.as_built().v_number(file.wavelength_m) ** 2 / 4
        if modes > MAX_EMULATED_MODES and not medium.emulator.matrix:
            key = "core_diameter_m" if isinstance(medium, Fibre) else "width_m"
            width_m = medium.width_m * math.sqrt(MAX_EMULATED_MODES / modes) / _TOLERANCE
            yield cured_by(
                {f"optics.{name}.{key}": rounded(width_m)},
                f"It has about {modes:,.0f} modes, and up to {MAX_EMULATED_MODES:,} can be emulated.",
            )


def check_sampling(file: BenchFile) -> Iterator[Finding]:
    truths = {name: entry.truth for name, entry in file.devices.items()}
    for route in file.true_layout.routes():
        if stops.is_read(file, [name for name, _ in route]):
            try:
                check_angles(route, truths, file.wavelength_m)
            except InputError as error:
                key, _, problem = str(error).partition(": ")
                yield Finding(key, f"It cannot be emulated: {problem}.")
