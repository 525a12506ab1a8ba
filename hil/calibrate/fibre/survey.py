"""The calibration of a fibre bench: where the core lies on the panel and the camera, the wait and gamma."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.events import log
from hil.bench.facts import CoreOnCamera, CoreOnPanel, Fact, Gamma, Key, SentinelFrame, Settling
from hil.bench.guards.diagnosis import change, reorientation
from hil.bench.patterns import Pattern, SlmPattern
from hil.benchfile.footprint import Footprint, footprint
from hil.calibrate.exposure import auto_expose
from hil.calibrate.fibre.locate import find_beam, find_spot, frame_core, sharp_diameter
from hil.calibrate.fibre.panels import SlmPanel, fibre_panel
from hil.calibrate.file import Geometry
from hil.calibrate.settling import measure_settling
from hil.calibrate.survey import Survey
from hil.results.outcome import Curves, Images
from hil_devices.contracts import Region
from hil_devices.errors import BenchError
from hil_models.calibration.gamma_fit import fit_gamma

_STAGES = 4
_FRAMING_SPECKLES = 4
_CORE_SPECKLES = 12
"""Their mean is smooth enough to show the core's edge."""
_GAMMA_FILL = 0.6  # of the camera's full scale


class FibreSurvey(Survey):
    def __init__(self, bench: Bench) -> None:
        self.panel = fibre_panel(bench)
        super().__init__(bench, [self.panel.name, bench.camera.name])
        self._is_slm = isinstance(self.panel, SlmPanel)
        self._setup = bench.file.devices[self.panel.name].setup

    def geometry(self) -> Geometry:
        file, panel = self.bench.file, self.panel
        kind = file.devices[panel.name].kind
        return {
            "wavelength_m": file.wavelength_m,
            f"{kind} codes": len(panel.table.phase_rad),
            "input_px": panel.input_px,
            f"core on the {kind}": round(float(footprint(file, panel.name).diameter_px), 3),
            "core on the camera": round(float(footprint(file, self.camera).diameter_px), 3),
        }

    def needed(self) -> list[Key]:
        of_panel: list[type[Fact]] = [Settling, CoreOnPanel, *([Gamma] if self._is_slm else [])]
        of_camera: list[Key] = [(CoreOnCamera, self.camera), (SentinelFrame, self.camera)]
        return [(kind, self.panel.name) for kind in of_panel] + of_camera

    def settled_facts(self) -> dict[Key, Fact]:
        """On a fibre bench, a gamma table that the bench file names is used as it is."""
        facts = super().settled_facts()
        if self._is_slm and self._setup.gamma_table:
            facts[Gamma, self.panel.name] = Gamma.of(self.bench.gamma.nominal[self.panel.name])
        return facts

    def damage(self) -> str | None:
        store = self.bench.calibration
        height, width = store.require(CoreOnCamera, self.camera).window[2:]
        if [len(row) for row in store.require(SentinelFrame, self.camera).counts] != [width] * height:
            return f"its sentinel frame does not have the window's {height}×{width} pixels"
        return None

    def is_done(self) -> bool:
        return all(self.bench.calibration.get(*key) for key in self.needed())

    def look_at_core(self) -> None:
        """Give the camera the calibrated window and exposure."""
        bench, core = self.bench, self.bench.calibration.require(CoreOnCamera, self.camera)
        binning = bench.file.devices[self.camera].setup.binning
        # The camera may have rounded its shortest or longest exposure to just outside its range.
        exposure_s = float(np.clip(core.exposure_s, *bench.camera.spec.exposure_range_s))
        bench.set_view(region=Region(*core.window), binning=binning, exposure_s=exposure_s)

    def still_true(self, path: Path) -> bool:
        """A frame that is only flipped or shifted means a wrong camera setting, so it fails the run."""
        bench = self.bench
        self.look_at_core()
        (pattern,) = speckle_patterns(bench, 1, "sentinel")
        before = np.array(bench.calibration.require(SentinelFrame, self.camera).counts, np.float32)
        dark = bench.dark()
        frame, tolerance = bench.snap([pattern]).pixels[0] - dark, bench.file.acquisition.max_change
        if change(before, frame) < tolerance:
            bench.sentinel.watch(pattern)
            return True
        if how := reorientation(before, frame, tolerance):
            raise BenchError(f"{self.camera}: against the calibration in {path}, {how}")
        return False

    def measure(self) -> None:
        bench, panel, camera, store = self.bench, self.panel, self.camera, self.bench.calibration
        (base,) = speckle_patterns(bench, 1, "sentinel")
        speckles = speckle_patterns(bench, _CORE_SPECKLES, "speckle")
        bench.on_progress("Calibrating", 0, _STAGES)
        bench.settle_s[panel.name] = bench.settle_s.nominal[panel.name]
        frame_core(bench, camera, speckles[:_FRAMING_SPECKLES])
        bench.sentinel.watch(base)
        bench.on_progress("Calibrating", 1, _STAGES)

        if self._setup.settle_s is None:
            bench.settle_s[panel.name] = measure_settling(bench, speckles[0], speckles[1])
        mean = bench.measure(speckles).mean(axis=0)
        core_centre, core_diameter = find_spot(mean, 0.5 / footprint(bench.file, camera).bandwidth)
        bench.on_progress("Calibrating", 2, _STAGES)

        beam_centre = find_beam(bench, panel.name, base, lambda where: panel.opposed(base, where))
        store.put(panel.name, CoreOnPanel(centre_px=beam_centre))
        bench.on_progress("Calibrating", 3, _STAGES)

        if self._is_slm and self._setup.gamma_table:
            store.put(panel.name, Gamma.of(bench.gamma.nominal[panel.name]))
        elif self._is_slm:
            store.put(panel.name, Gamma(phase_rad=_measure_gamma(bench, beam_centre).tolist()))
        (sentinel,) = bench.measure([base])
        bench.sentinel.check()
        view = bench.view()
        core = CoreOnCamera(
            window=view.region,
            exposure_s=view.exposure_s,
            core_centre_px=core_centre,
            core_diameter_px=core_diameter,
        )
        store.put(camera, core, SentinelFrame(counts=sentinel.round().astype(int).tolist()))
        bench.on_progress("Calibrating", _STAGES, _STAGES)
        bench.exhibits.append(
            Images("Calibration frames", [("speckle", sentinel), ("core", mean), ("dark", bench.dark())])
        )
        log.info("calibrated", view=view, settle_s=bench.settle_s[panel.name], beam_centre_px=beam_centre)


def measured_light(bench: Bench, core: CoreOnCamera) -> Footprint:
    """The core's size on the camera as it was measured. The bandwidth is nominal, so no score may use it."""
    bandwidth = footprint(bench.file, bench.camera.name).bandwidth
    return Footprint(sharp_diameter(core.core_diameter_px, 0.5 / bandwidth), bandwidth)


def speckle_patterns(bench: Bench, count: int, purpose: str) -> list[Pattern]:
    """Random inputs over the whole panel, which need no calibration. They are the same at every seed."""
    panel, rng = fibre_panel(bench), np.random.default_rng(list(purpose.encode()))
    return [panel.speckle(rng) for _ in range(count)]


def _measure_gamma(bench: Bench, beam_centre: tuple[float, float]) -> NDArray[np.float64]:
    """Each code's phase, by interference: half of the beam takes the codes in turn, and half stays at 0."""
    levels = 2**bench.slm.spec.bits
    codes = np.unique(np.linspace(0, levels - 1, bench.file.calibration.gamma_samples).round().astype(int))
    order = bench.rng("gamma").permutation(len(codes))  # so that drift and flicker do not look like a curve
    height, width = bench.slm.spec.shape
    half = Region(0, round(beam_centre[1]), height, width - round(beam_centre[1]))

    def pattern(code: int) -> SlmPattern:
        return SlmPattern(np.broadcast_to(np.min_scalar_type(levels - 1).type(code), half.shape), half)

    with bench.keeping_view():
        auto_expose(bench, [pattern(code) for code in codes[:: len(codes) // 4]], fill=_GAMMA_FILL)
        frames = bench.measure(map(pattern, codes[order]))[np.argsort(order)]
    try:
        phase_rad, raw = fit_gamma(codes, frames, levels)
    except BenchError as error:
        raise BenchError(f"{bench.slm.name}: no gamma table: {error}") from None
    lines = {"measured": raw, "table": phase_rad[codes], "datasheet": codes * 2 * np.pi / levels}
    bench.exhibits.append(Curves("Gamma curve", codes, lines, "code", "phase (rad)"))
    return phase_rad
