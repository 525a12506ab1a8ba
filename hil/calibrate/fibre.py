"""The calibration of a fibre bench."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from devices.codecs import GammaTable
from devices.contracts import Region
from devices.errors import BenchError, InputError
from devices.settings import Settings
from hil.bench import Bench
from hil.calibrate.exposure import auto_expose
from hil.calibrate.locate import find_beam, find_spot, frame_core
from hil.calibrate.settling import measure_settling
from hil.events import log
from hil.fibre.geometry import footprint, input_px
from hil.guards.diagnosis import change, reorientation
from hil.outcome import Curves, Images
from hil.patterns import SlmPattern, enlarge
from hil.validation import read_json
from models.gamma_fit import fit_gamma


class FibreCalibration(Settings):
    format: Literal[1] = 1
    kind: Literal["fibre"] = "fibre"
    geometry: dict[str, float]
    """The nominal figures that it holds for."""
    window: tuple[int, int, int, int]
    exposure_s: float
    settle_s: float
    core_centre_px: tuple[float, float]
    """Within the window."""
    core_diameter_px: float
    beam_centre_px: tuple[float, float]
    phase_rad: list[float]
    sentinel: list[list[int]]
    """The frame of a fixed pattern, which shows whether the bench is still the same."""


def calibrate_fibre(bench: Bench) -> FibreCalibration:
    """The bench's calibration, with its settings applied: kept, else stored and still true, else measured."""
    if "calibration" not in bench.kept:
        bench.sentinel.forget()
        bench.kept["calibration"] = _stored(bench) or _measure(bench)
    _apply(bench, bench.kept["calibration"])
    return bench.kept["calibration"]


def speckle_patterns(bench: Bench, count: int, purpose: str) -> list[SlmPattern]:
    """Random codes over the whole panel, which need no calibration. They are the same at every seed."""
    spec, side = bench.slm.spec, input_px(bench.file, bench.slm.name)
    rng = np.random.default_rng(list(purpose.encode()))
    blocks = [-(-size // side) for size in spec.shape]
    codes = rng.integers(2**spec.bits, size=(count, *blocks), dtype=np.uint8 if spec.bits == 8 else np.uint16)
    whole = Region(0, 0, *spec.shape)
    return [SlmPattern(enlarge(pattern, side)[whole.slices], whole) for pattern in codes]


def _geometry(bench: Bench) -> dict[str, float]:
    slm, camera = bench.slm, bench.camera
    return {
        "wavelength_m": bench.file.wavelength_m,
        "slm codes": 2**slm.spec.bits,
        "input_px": input_px(bench.file, slm.name),
        "core on the slm": round(footprint(bench.file, slm.name).diameter_px, 3),
        "core on the camera": round(footprint(bench.file, camera.name).diameter_px, 3),
    }


def _apply(bench: Bench, calibration: FibreCalibration) -> None:
    slm, camera = bench.slm.name, bench.camera.name
    setup = bench.file.devices[slm].setup
    binning = bench.file.devices[camera].setup.binning
    bench.set_view(region=Region(*calibration.window), binning=binning, exposure_s=calibration.exposure_s)
    if setup.settle_s is None:
        bench.settle_s[slm] = calibration.settle_s
    if setup.gamma_table is None:
        bench.gamma[slm] = GammaTable(calibration.phase_rad)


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
    slm, camera = bench.slm.name, bench.camera.name
    setup, geometry = bench.file.devices[slm].setup, _geometry(bench)
    (base,), speckles = speckle_patterns(bench, 1, "sentinel"), speckle_patterns(bench, 12, "speckle")
    bench.on_progress("Calibrating", 0, 4)
    bench.settle_s[slm] = bench.UNCALIBRATED_SETTLE_S["slm"] if setup.settle_s is None else setup.settle_s
    frame_core(bench, camera, speckles[:4])
    bench.sentinel.watch(base)
    bench.on_progress("Calibrating", 1, 4)

    if setup.settle_s is None:
        bench.settle_s[slm] = measure_settling(bench, speckles[0], speckles[1])
    mean = bench.measure(speckles).mean(axis=0)
    core_centre, core_diameter = find_spot(mean, 0.5 / footprint(bench.file, camera).bandwidth)
    bench.on_progress("Calibrating", 2, 4)

    def disturb(where: tuple[slice, ...]) -> SlmPattern:
        codes = base.codes.copy()
        codes[where] ^= 2 ** (bench.slm.spec.bits - 1)
        return SlmPattern(codes, base.region)

    beam_centre = find_beam(bench, slm, base, disturb)
    bench.on_progress("Calibrating", 3, 4)
    phase_rad = bench.gamma[slm].phase_rad if setup.gamma_table else _measure_gamma(bench, base, beam_centre)
    (sentinel,) = bench.measure([base])
    bench.sentinel.check()
    bench.on_progress("Calibrating", 4, 4)
    bench.exhibits.append(
        Images("Calibration frames", [("speckle", sentinel), ("core", mean), ("dark", bench.dark())])
    )
    log.info("calibrated", view=bench.view(), settle_s=bench.settle_s[slm], beam_centre_px=beam_centre)
    return FibreCalibration(
        geometry=geometry,
        window=bench.view().region,
        exposure_s=bench.view().exposure_s,
        settle_s=bench.settle_s[slm],
        core_centre_px=core_centre,
        core_diameter_px=core_diameter,
        beam_centre_px=beam_centre,
        phase_rad=phase_rad.tolist(),
        sentinel=sentinel.round().astype(int).tolist(),
    )


def _measure_gamma(bench: Bench, base: SlmPattern, beam_centre: tuple[float, float]) -> NDArray[np.float64]:
    """Half of the beam takes each code in turn. The other half is the reference, at code 0."""
    levels = 2**bench.slm.spec.bits
    codes = np.unique(np.linspace(0, levels - 1, bench.file.calibration.gamma_samples).round().astype(int))
    order = bench.rng("gamma").permutation(len(codes))  # so that drift and flicker do not look like a curve
    half = Region(0, round(beam_centre[1]), base.region.height, base.region.width - round(beam_centre[1]))

    def pattern(code: int) -> SlmPattern:
        return SlmPattern(np.broadcast_to(base.codes.dtype.type(code), half.shape), half)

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
