"""How many inputs a matrix would have, against the limits of a run."""

import math
from collections.abc import Iterator
from typing import Any

from hil.benchfile.footprint import MAX_INPUTS, MAX_SAMPLES, Footprint, output_stride
from hil.benchfile.inspection import stops
from hil.benchfile.inspection.finding import Finding, cured_by
from hil.benchfile.scenarios.shipped import SHIPPED
from hil.benchfile.tables import BenchFile

_LEAST_INPUTS = 4
_DENSER = 1.8  # calibration may choose this many times the inputs that the nominal side gives
_AREA_ERROR = 1.35  # of a footprint, whose diameter may be 16% off
_COARSEST = 1.5  # an input's side over the finest detail: beyond it, over half of the modes are out of reach


def input_px(file: BenchFile, light: Footprint) -> int:
    return file.calibration.input_px or max(1, round(0.5 / light.bandwidth))


def check_inputs(file: BenchFile) -> Iterator[Finding]:
    if not (stops.holds_light(file) or file.calibration.input_px):
        return  # calibration chooses a grid that fits
    most = min(MAX_INPUTS, most_retrieved(file) if _tm_retrieves(file) else math.inf)
    for panel, light in stops.footprints(file, "slm", "dmd").items():
        area_px, side, count = _area_px(file, panel, light), input_px(file, light), inputs(file, panel, light)
        finest = max(round(0.5 / light.bandwidth), math.ceil(math.sqrt(_AREA_ERROR * area_px / most)))
        best = max(1, min(finest, int(math.sqrt(area_px / (2 * _LEAST_INPUTS)))))
        if count > most:
            limit = (
                f"a run allows {most:,}" if most == MAX_INPUTS else f"phase retrieval can hold {most:,.0f}"
            )
        elif count < _LEAST_INPUTS:
            limit = f"a matrix needs {_LEAST_INPUTS}"
        elif stops.holds_light(file) and side > _COARSEST * best:
            limit = f"it takes about {area_px / best**2:,.0f} to control the fibre"
        else:
            continue
        yield cured_by(
            {"calibration.input_px": best}, f"{panel} would have {count:,.0f} inputs, and {limit}."
        )


def inputs(file: BenchFile, panel: str, light: Footprint) -> float:
    """The most that calibration may come to."""
    count = _area_px(file, panel, light) / input_px(file, light) ** 2
    return count if file.calibration.input_px else _DENSER * count


def most_retrieved(file: BenchFile) -> float:
    """The most inputs that the intensity method can hold frames for."""
    for camera, light in stops.footprints(file, "camera").items():
        stride = output_stride(light.bandwidth)
        return MAX_SAMPLES / (_tm_options(file).sampling * _area_px(file, camera, light) / stride**2)
    return math.inf


def check_method(file: BenchFile) -> Iterator[Finding]:
    options = _tm_options(file)
    if options.method == "holography" and not _has_arm(file):
        yield cured_by({"scenarios.tm.method": "intensity"}, "Holography needs a reference arm.")
    if options.method == "phase-stepping" and options.steps == 2:
        yield cured_by({"scenarios.tm.steps": 4}, "Phase stepping needs at least 3 steps.")


def _area_px(file: BenchFile, device: str, light: Footprint) -> float:
    if file.devices[device].kind == "camera":
        diameter_px, shape = light.diameter_px, stops.window_px(file, device)
    else:
        diameter_px, shape = stops.used_px(file, device, light), file.devices[device].spec.shape
    return min(math.pi / 4 * diameter_px**2, math.prod(shape))


def _tm_options(file: BenchFile) -> Any:
    return SHIPPED["tm"].options_for(file)


def _has_arm(file: BenchFile) -> bool:
    return any(stops.arm_to(file, camera) for camera in file.names("camera")[:1])


def _tm_retrieves(file: BenchFile) -> bool:
    return _tm_options(file).method in (("intensity",) if _has_arm(file) else ("intensity", None))
