"""The calibration of a fibre bench."""

from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from hil.bench.bench import Bench
from hil.bench.events import log
from hil.bench.guards.diagnosis import change, reorientation
from hil.bench.patterns import Pattern, SlmPattern
from hil.benchfile.footprint import Footprint, footprint
from hil.benchfile.validation import read_json
from hil.calibrate.exposure import auto_expose
from hil.calibrate.fibre.locate import find_beam, find_spot, frame_core, sharp_diameter
from hil.calibrate.fibre.panels import Panel, SlmPanel, fibre_panel
from hil.calibrate.settling import measure_settling
from hil.results.outcome import Curves, Images
from hil_devices.codecs import GammaTable
from hil_devices.contracts import Region
from hil_devices.errors import BenchError, InputError
from hil_devices.settings import NonNegative, Positive, Settings, Side, Whole
from hil_models.calibration.gamma_fit import fit_gamma


class FibreCalibration(Settings):
    format: Literal[1] = 1
    kind: Literal["fibre"] = "fibre"
    geometry: dict[str, float]
    """The nominal figures that it holds for."""
    window: tuple[Whole, Whole, Side, Side]
    exposure_s: Positive
    settle_s: NonNegative
    core_centre_px: tuple[float, float]
    """Within the window."""
    core_diameter_px: Positive
    """Of the lit area, as `find_spot` gives it."""
    beam_centre_px: tuple[float, float]
    phase_rad: list[float]
    sentinel: list[list[int]]
    """The frame of a fixed pattern, which shows whether the bench is still the same."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        height, width = self.window[2:]
        if len(self.sentinel) != height or {len(row) for row in self.sentinel} != {width}:
            raise ValueError(
                f"its sentinel frame is damaged: it does not have the window's {height}×{width} pixels"
            )
        if not all(0 <= at < size for at, size in zip(self.core_centre_px, (height, width), strict=True)):
            raise ValueError("its core_centre_px lies outside its window")
        if len(self.phase_rad) not in {
            count for key, count in self.geometry.items() if key.endswith(" codes")
        }:
            raise ValueError(
                f"its phase_rad is damaged: it has {len(self.phase_rad)} phases, not one for each code"
            )
        return self


def calibrate_fibre(bench: Bench) -> FibreCalibration:
    """The bench's calibration, with its settings applied: kept, else stored and still true, else measured."""
    if "calibration" not in bench.kept:
        bench.sentinel.forget()
        bench.kept["calibration"] = _stored(bench) or _measure(bench)
    _apply(bench, bench.kept["calibration"])
    return bench.kept["calibration"]


def measured_light(bench: Bench, calibration: FibreCalibration) -> Footprint:
    """The core's size on the camera as it was measured. The bandwidth is nominal, so no score may use it."""
    bandwidth = footprint(bench.file, bench.camera.name).bandwidth
    return Footprint(sharp_diameter(calibration.core_diameter_px, 0.5 / bandwidth), bandwidth)


def speckle_patterns(bench: Bench, count: int, purpose: str) -> list[Pattern]:
    """Random inputs over the whole panel, which need no calibration. They are the same at every seed."""
    panel, rng = fibre_panel(bench), np.random.default_rng(list(purpose.encode()))
    return [panel.speckle(rng) for _ in range(count)]


def _geometry(bench: Bench) -> dict[str, float]:
    panel = fibre_panel(bench)
    kind = bench.file.devices[panel.name].kind
    return {
        "wavelength_m": bench.file.wavelength_m,
        f"{kind} codes": len(panel.table.phase_rad),
        "input_px": panel.input_px,
        f"core on the {kind}": round(footprint(bench.file, panel.name).diameter_px, 3),
        "core on the camera": round(footprint(bench.file, bench.camera.name).diameter_px, 3),
    }


def _needs_gamma(bench: Bench, panel: Panel) -> bool:
    return isinstance(panel, SlmPanel) and bench.file.devices[panel.name].setup.gamma_table is None


def _apply(bench: Bench, calibration: FibreCalibration) -> None:
    panel = fibre_panel(bench)
    binning = bench.file.devices[bench.camera.name].setup.binning
    # The camera may have rounded its shortest or longest exposure to just outside its range.
    exposure_s = float(np.clip(calibration.exposure_s, *bench.camera.spec.exposure_range_s))
    bench.set_view(region=Region(*calibration.window), binning=binning, exposure_s=exposure_s)
    if bench.file.devices[panel.name].setup.settle_s is None:
        bench.settle_s[panel.name] = calibration.settle_s
    if _needs_gamma(bench, panel):
        bench.gamma[panel.name] = GammaTable(calibration.phase_rad)


def _stored(bench: Bench) -> FibreCalibration | None:
    if (path := bench.file.calibration.file) is None:
        return None
    stored = read_json(FibreCalibration, path)
    for figure, value in _geometry(bench).items():
        if stored.geometry.get(figure) != value:
            raise InputError(
                f"{path} is for another bench: {figure} was {stored.geometry.get(figure)}, not {value}"
            )
    _apply(bench, stored)
    (pattern,) = speckle_patterns(bench, 1, "sentinel")
    before, dark = np.array(stored.sentinel, np.float32), bench.dark()
    frame, tolerance = bench.snap([pattern]).pixels[0] - dark, bench.file.acquisition.max_change
    if change(before, frame) < tolerance:
        bench.sentinel.watch(pattern)
        return stored
    if how := reorientation(before, frame, tolerance):
        raise BenchError(f"{bench.camera.name}: against the calibration in {path}, {how}")
    bench.notes.append(f"The bench has changed since {path.name} was stored, so it was calibrated again.")
    return None


def _measure(bench: Bench) -> FibreCalibration:
    panel, camera, geometry = fibre_panel(bench), bench.camera.name, _geometry(bench)
    name, entry = panel.name, bench.file.devices[panel.name]
    given_s = entry.setup.settle_s
    (base,), speckles = speckle_patterns(bench, 1, "sentinel"), speckle_patterns(bench, 12, "speckle")
    bench.on_progress("Calibrating", 0, 4)
    bench.settle_s[name] = bench.UNCALIBRATED_SETTLE_S[entry.kind] if given_s is None else given_s
    frame_core(bench, camera, speckles[:4])
    bench.sentinel.watch(base)
    bench.on_progress("Calibrating", 1, 4)

    if given_s is None:
        bench.settle_s[name] = measure_settling(bench, speckles[0], speckles[1])
    mean = bench.measure(speckles).mean(axis=0)
    core_centre, core_diameter = find_spot(mean, 0.5 / footprint(bench.file, camera).bandwidth)
    bench.on_progress("Calibrating", 2, 4)

    beam_centre = find_beam(bench, name, base, lambda where: panel.opposed(base, where))
    bench.on_progress("Calibrating", 3, 4)
    phase_rad = _measure_gamma(bench, beam_centre) if _needs_gamma(bench, panel) else panel.table.phase_rad
    (sentinel,) = bench.measure([base])
    bench.sentinel.check()
    bench.on_progress("Calibrating", 4, 4)
    bench.exhibits.append(
        Images("Calibration frames", [("speckle", sentinel), ("core", mean), ("dark", bench.dark())])
    )
    log.info("calibrated", view=bench.view(), settle_s=bench.settle_s[name], beam_centre_px=beam_centre)
    return FibreCalibration(
        geometry=geometry,
        window=bench.view().region,
        exposure_s=bench.view().exposure_s,
        settle_s=bench.settle_s[name],
        core_centre_px=core_centre,
        core_diameter_px=core_diameter,
        beam_centre_px=beam_centre,
        phase_rad=phase_rad.tolist(),
        sentinel=sentinel.round().astype(int).tolist(),
    )


def _measure_gamma(bench: Bench, beam_centre: tuple[float, float]) -> NDArray[np.float64]:
    """Half of the beam takes each code in turn. The other half is the reference, at code 0."""
    levels = 2**bench.slm.spec.bits
    codes = np.unique(np.linspace(0, levels - 1, bench.file.calibration.gamma_samples).round().astype(int))
    order = bench.rng("gamma").permutation(len(codes))  # so that drift and flicker do not look like a curve
    height, width = bench.slm.spec.shape
    half = Region(0, round(beam_centre[1]), height, width - round(beam_centre[1]))

    def pattern(code: int) -> SlmPattern:
        return SlmPattern(np.broadcast_to(np.min_scalar_type(levels - 1).type(code), half.shape), half)

    with bench.keeping_view():
        auto_expose(bench, [pattern(code) for code in codes[:: len(codes) // 4]])
        frames = bench.measure(map(pattern, codes[order]))[np.argsort(order)]
    try:
        phase_rad, raw = fit_gamma(codes, frames, levels)
    except BenchError as error:
        raise BenchError(f"{bench.slm.name}: no gamma table: {error}") from None
    lines = {"measured": raw, "table": phase_rad[codes], "datasheet": codes * 2 * np.pi / levels}
    bench.exhibits.append(Curves("Gamma curve", codes, lines, "code", "phase (rad)"))
    return phase_rad
