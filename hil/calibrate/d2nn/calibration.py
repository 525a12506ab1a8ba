"""Calibrating a DMD, SLMs and a camera with gaps between them: lenses first, then a model fit."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hil.bench.bench import Bench
from hil.bench.events import log
from hil.bench.patterns import Pattern
from hil.benchfile.scenarios.classify import ClassifyOptions
from hil.benchfile.scenarios.shipped import SHIPPED
from hil.calibrate.d2nn.design import nominal_optics
from hil.calibrate.d2nn.rig import Rig
from hil.calibrate.d2nn.stored import FreeSpaceCalibration
from hil.calibrate.d2nn.three_lens import measure_gaps, register
from hil.calibrate.settling import measure_settling
from hil.calibrate.window import check_window_moves
from hil.results.outcome import Outcome
from hil_devices.errors import BenchError
from hil_models.d2nn.fitting import ProbeFrames, fit_optics
from hil_models.d2nn.lenses import lens_phase
from hil_models.d2nn.optics import Encoding, Optics
from hil_models.d2nn.slm_response import SlmResponse

MAX_RESIDUAL = 0.4
"""Unrelated speckle gives about 1.4."""

_PROBES = 4
_STAGES = ((0.35, 2), (0.7, 4))
"""How much of the camera's window each set of probes scatters over, and the most rounds of its fit."""


def calibrate_free_space(bench: Bench, options: ClassifyOptions | None = None) -> FreeSpaceCalibration:
    """The calibration over the windows of `options`: kept, else stored and still true, else measured."""
    nominal = nominal_optics(bench.file, options or SHIPPED["classify"].options_for(bench.file))  # type: ignore[arg-type]
    key = "free space", nominal.dmd, nominal.aligned
    if key not in bench.kept:
        bench.sentinel.forget()
        rig, path = Rig.nominal(bench, nominal), bench.file.calibration.file
        stored = FreeSpaceCalibration.read(path, rig, nominal) if path else None
        measure_waits(rig, nominal)
        found = bench.kept[key] = (stored and _still_true(stored)) or _measure(rig, nominal)
        bench.gamma |= {
            slm.name: panel.gamma for slm, panel in zip(rig.slms, found.optics.panels, strict=True)
        }
    return bench.kept[key]


def free_space_outcome(bench: Bench) -> Outcome:
    found = calibrate_free_space(bench)
    metrics = {f"gap{index + 1}_m": length_m for index, length_m in enumerate(found.optics.gaps_m)}
    metrics |= {"fit_residual": found.residual, "settle_s": max(bench.settle_s.values())}
    return Outcome(metrics, found.exhibits(), files={"calibration.json": found.to_json()})


def measure_waits(rig: Rig, optics: Optics) -> None:
    """Time each panel whose wait the bench file leaves open."""
    bench = rig.bench
    if "free-space waits" in bench.kept:
        return
    _, _, (first, second, *_) = _probe_patterns(rig, optics, 0.6, bench.rng("settling"))
    for one, other in zip(first, second, strict=True):
        name = bench.acquirer.panel_of(one)
        if bench.file.devices[name].setup.settle_s is None:
            rig.expose_for([first], 0.5)
            bench.settle_s[name] = measure_settling(bench, one, other, rig.camera.name)
    bench.kept["free-space waits"] = True


def _still_true(stored: FreeSpaceCalibration) -> FreeSpaceCalibration | None:
    probes = _probe(stored.rig, stored.optics, _STAGES[-1][0])
    if probes.residual(stored.optics) < 1.25 * stored.residual + 0.03:
        return replace(stored, probes=probes)
    stored.rig.bench.notes.append(
        "The bench has changed since its calibration was stored, so it was calibrated again."
    )
    return None


def _measure(rig: Rig, nominal: Optics) -> FreeSpaceCalibration:
    bench, stages = rig.bench, 2 + len(_STAGES)
    optics = replace(
        nominal.with_flat_pixels(), panels=tuple(SlmResponse(bench.gamma[slm.name]) for slm in rig.slms)
    )
    bench.on_progress("calibrating", 0, stages)
    _probe(rig, optics, _STAGES[0][0])  # sets the sentinel, which then guards the lens scans
    check_window_moves(bench, rig.camera.name)
    optics, lens_powers = measure_gaps(rig, optics)
    lens_gaps_m = optics.gaps_m
    bench.on_progress("calibrating", 1, stages)
    rig, optics = register(rig, optics)
    for stage, (spread, rounds) in enumerate(_STAGES, start=2):
        bench.on_progress("calibrating", stage, stages)
        probes = _probe(rig, optics, spread)
        optics = fit_optics(optics, probes, rounds)
    bench.on_progress("calibrating", stages, stages)
    residual = probes.residual(optics)
    log.info("calibrated", residual=residual, gaps_m=optics.gaps_m)
    if not residual <= MAX_RESIDUAL:
        raise BenchError(
            f"calibration failed: the fitted model misses frames by {residual:.0%}. Check the wavelength, "
            "the pitches and the gaps in the bench file, and that the beam fills every window"
        )
    return FreeSpaceCalibration(nominal, optics, rig, lens_powers, lens_gaps_m, residual, probes)


def _probe(rig: Rig, optics: Optics, spread: float) -> ProbeFrames:
    sentinel = rig.bench.sentinel
    mirrors, codes, steps = _probe_patterns(rig, optics, spread, rig.bench.rng(f"probes {spread}"))
    sentinel.check()
    rig.expose_for(steps, 0.8)
    sentinel.watch(steps[0], rig.camera.name)
    return ProbeFrames(mirrors, codes, np.concatenate(list(rig.frames(steps))))


def _probe_patterns(
    rig: Rig, optics: Optics, spread: float, rng: np.random.Generator
) -> tuple[NDArray[np.bool_], list[NDArray], list[list[Pattern]]]:
    """Random blocks on the DMD, and on each SLM a weak lens with random hills."""
    blocks = Encoding(max(4, round(optics.dmd.shape[0] * optics.dmd.pitch_m / _grain_m(optics, 0, 1.0))), 2)
    images = rng.choice(np.array([0, 255], np.uint8), (_PROBES, blocks.side, blocks.side))
    mirrors = blocks.planes(images, optics.dmd.shape)[:, 0]
    codes = []
    for index, (grid, panel) in enumerate(zip(optics.layers, optics.panels, strict=True)):
        sigma_px = max(1.5, _grain_m(optics, len(optics.layers), spread) / grid.pitch_m / 1.5)
        hills = ndimage.gaussian_filter(
            rng.standard_normal((_PROBES, *grid.shape)), sigma_px, mode="wrap", axes=(1, 2)
        )
        power = 0.6 * (1 / optics.gaps_m[index] + 1 / optics.gaps_m[index + 1])
        phase = lens_phase(grid.radius(), power, optics.wavelength_m) + 2 * hills / hills.std()
        # Every code is used, even those beyond a full turn, so that all of the gamma table is measured.
        table = panel.gamma.phase_rad
        codes.append(
            (phase / (2 * np.pi) % 1 * len(table))
            .clip(max=len(table) - 1)
            .astype(panel.gamma.encode(0).dtype)
        )
    steps: list[list[Pattern]] = [
        [rig.mirrors(mirrors[probe, None]), *rig.masks([layer[probe] for layer in codes])]
        for probe in range(_PROBES)
    ]
    return mirrors, codes, steps


def _grain_m(optics: Optics, hop: int, spread: float) -> float:
    """The size of detail that scatters over `spread` of the window at the end of a gap."""
    _, end, length_m = optics.hops()[hop]
    return optics.wavelength_m * length_m / (spread * end.shape[0] * end.pitch_m / 2)
