"""Calibrating a DMD, SLMs and a camera with gaps between them: lenses first, then a model fit."""

from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hil.bench.bench import Bench
from hil.bench.calibration import Request
from hil.bench.events import log
from hil.bench.facts import (
    Crosstalk,
    Flatness,
    Gamma,
    Gaps,
    Key,
    Leak,
    ModelFit,
    Registration,
    Settling,
    Unmodulated,
)
from hil.bench.patterns import Pattern
from hil.benchfile.scenarios.classify import ClassifyOptions
from hil.benchfile.scenarios.shipped import SHIPPED
from hil.calibrate.d2nn.calibrated import CalibratedOptics, window_sides_px
from hil.calibrate.d2nn.design import chain, nominal_optics
from hil.calibrate.d2nn.rig import Rig
from hil.calibrate.d2nn.three_lens import measure_gaps, register
from hil.calibrate.file import Geometry
from hil.calibrate.settling import measure_settling
from hil.calibrate.survey import Survey
from hil.calibrate.window import check_window_moves
from hil.results.outcome import Images
from hil_devices.errors import BenchError
from hil_models.d2nn.fitting import ProbeFrames, fit_optics
from hil_models.d2nn.lenses import lens_phase
from hil_models.d2nn.optics import Encoding, Optics
from hil_models.d2nn.slm_response import FLATNESS_TERMS, SlmResponse

MAX_RESIDUAL = 0.4
"""The worst fit that is accepted. A model that has nothing to do with the frames gives about 1.4."""

_PROBES = 4
_PROBE_FILL = 0.8  # of the camera's full scale
_STAGES = ((0.35, 2), (0.7, 4))
"""How much of the camera's window each set of probes scatters over, and the most rounds of its fit."""
_SETTLING_SPREAD, _SETTLING_FILL = 0.6, 0.5
_STALE_FACTOR, _STALE_MARGIN = 1.25, 0.03
"""A stored model is stale once its residual on new frames passes its old one by this factor and margin."""
_PROBE_LENS = 0.6  # a probe's lens, as a share of the power that would image one neighbour on the other
_HILLS_RAD = 2  # rms height of a probe's random phase


class DiffractiveSurvey(Survey):
    def __init__(self, bench: Bench, options: ClassifyOptions | None = None) -> None:
        """The facts hold for the windows of `options`, which by default are the bench file's."""
        super().__init__(bench, chain(bench.file))
        options = options or cast(ClassifyOptions, SHIPPED["classify"].options_for(bench.file))
        self._nominal = nominal_optics(bench.file, options)
        self._rig = Rig.nominal(bench, self._nominal)

    def calibrated(self) -> CalibratedOptics:
        """The bench as measured. Lights and calibrates it, if that is still to do."""
        self.ensure()
        return CalibratedOptics.from_facts(self._rig, self._nominal)

    def geometry(self) -> Geometry:
        nominal = self._nominal
        return {
            "wavelength_m": nominal.wavelength_m,
            "pitches_m": [grid.pitch_m for grid in (nominal.dmd, *nominal.aligned)],
            "mask_px": nominal.layers[0].shape[0],
            "camera_px": nominal.camera.shape[0],
            "codes": [len(panel.gamma.phase_rad) for panel in nominal.panels],
        }

    def request(self) -> Request:
        return {"window_sides_px": list(window_sides_px(self._nominal))}

    def needed(self) -> list[Key]:
        """Settling times are left out: files of format 1 lack them, and `ensure_waits` measures them."""
        dmd, *slms = self.panels
        keys: list[Key] = [(Leak, dmd)]
        for slm in slms:
            keys += [(kind, slm) for kind in (Registration, Gamma, Flatness, Unmodulated, Crosstalk)]
        return keys + [(kind, self.camera) for kind in (Registration, Gaps, ModelFit)]

    def damage(self) -> str | None:
        found, nominal = CalibratedOptics.from_facts(self._rig, self._nominal), self._nominal
        if [m.region.shape for m in found.rig.aligned] != [m.region.shape for m in self._rig.aligned]:
            return "its windows do not have the sizes in its geometry"
        if any(len(panel.flatness_rad) != len(FLATNESS_TERMS) for panel in found.optics.panels):
            return f"a flatness does not have {len(FLATNESS_TERMS)} terms"
        if {len(found.optics.gaps_m), len(found.lens_gaps_m)} != {len(nominal.gaps_m)}:
            return f"it does not have {len(nominal.gaps_m)} gaps"
        if any(len(powers) != len(nominal.panels) for powers in found.lens_powers):
            return "a set of lenses does not have one for each SLM"
        return None

    def is_done(self) -> bool:
        store = self.bench.calibration
        fit, has_all = store.get(ModelFit, self.camera), all(store.get(*key) for key in self.needed())
        return has_all and fit is not None and fit.window_sides_px == window_sides_px(self._nominal)

    def ensure_waits(self) -> None:
        """Time each panel whose wait is neither known nor given by the bench file."""
        if not all(self.bench.calibration.get(Settling, name) for name in self.panels):
            self.bench.calibration.run_step("settling", self._measure_waits, self.request())

    def _measure_waits(self) -> None:
        bench, rig = self.bench, self._rig
        bench.calibration.reset_to(bench.calibration.facts() | self.settled_facts({}))
        _, _, (first, second, *_) = _probe_patterns(
            rig, self._nominal, _SETTLING_SPREAD, bench.rng("settling")
        )
        for name, one, other in zip(self.panels, first, second, strict=True):
            if not bench.calibration.get(Settling, name):
                rig.expose_for([first], _SETTLING_FILL)
                bench.settle_s[name] = measure_settling(bench, one, other, self.camera)

    def still_true(self, path: Path) -> bool:
        self.ensure_waits()
        stored = CalibratedOptics.from_facts(self._rig, self._nominal)
        probes = _probe(stored.rig, stored.optics, _STAGES[-1][0])
        if not probes.residual(stored.optics) < _STALE_FACTOR * stored.residual + _STALE_MARGIN:
            return False
        stored.put_facts()  # they are now known to hold for this survey's windows
        self.bench.exhibits.append(_picture(probes, stored.optics))
        return True

    def measure(self) -> None:
        self.ensure_waits()
        _measure(self._rig, self._nominal).put_facts()


def _picture(probes: ProbeFrames, optics: Optics) -> Images:
    frames = {"measured": probes.frames[0], "fitted model": probes.predicted(optics)[0]}
    return Images("A probe", [(name, frame / frame.mean()) for name, frame in frames.items()], columns=2)


def _measure(rig: Rig, nominal: Optics) -> CalibratedOptics:
    """A fit to speckle converges only from a close guess, so lenses and dots give rough figures first."""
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
    bench.exhibits.append(_picture(probes, optics))
    powers = [setting.tolist() for setting in lens_powers]
    return CalibratedOptics(nominal, optics, rig, powers, lens_gaps_m, residual)


def _probe(rig: Rig, optics: Optics, spread: float) -> ProbeFrames:
    """Frames of random patterns to fit or check the model with. The first becomes the sentinel."""
    sentinel = rig.bench.sentinel
    mirrors, codes, steps = _probe_patterns(rig, optics, spread, rig.bench.rng(f"probes {spread}"))
    sentinel.check()
    rig.expose_for(steps, _PROBE_FILL)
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
        power = _PROBE_LENS * (1 / optics.gaps_m[index] + 1 / optics.gaps_m[index + 1])
        phase = lens_phase(grid.radius(), power, optics.wavelength_m) + _HILLS_RAD * hills / hills.std()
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
