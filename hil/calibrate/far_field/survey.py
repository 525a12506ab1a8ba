"""The calibration of an SLM and a camera in its far field: one model, fitted to a few dozen frames."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.facts import (
    BeamField,
    CameraFootprint,
    Crosstalk,
    Fact,
    FarFieldMap,
    Flicker,
    Gamma,
    Key,
    ModelFit,
    SentinelFrame,
    Settling,
    Unmodulated,
)
from hil.bench.patterns import SlmPattern
from hil.benchfile.footprint import nominal_path
from hil.calibrate.far_field import start
from hil.calibrate.far_field.fitted import store_model
from hil.calibrate.far_field.looking import on_panel
from hil.calibrate.far_field.probes import expose_for_speckle, measure_probes, speckle_codes
from hil.calibrate.file import Geometry
from hil.calibrate.flicker import FLICKER_FRAMES, find_flicker
from hil.calibrate.repeats import Repeats
from hil.calibrate.settling import measure_settling
from hil.calibrate.survey import Survey
from hil.results.outcome import Images
from hil_devices.codecs import GammaTable
from hil_devices.errors import BenchError, InputError
from hil_models.twin.beam import knot_counts
from hil_models.twin.fit import fit, widest_band
from hil_models.twin.model import BenchModel

_STAGES = 4
_GRATING = 0.7  # of the band
_REPEATS = 6
_LEAST_CORRELATION = 0.9
_MOST_UNMODULATED = 0.5


class FarFieldSurvey(Survey):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench, [bench.name_of("slm"), bench.name_of("camera")])
        (self.panel,), self._path = self.panels, nominal_path(bench.file)
        self._setup = bench.file.devices[self.panel].setup
        if lacks := self._path.lacks():
            raise InputError(f"optics: a far field's calibration needs {lacks}")

    def geometry(self) -> Geometry:
        return {
            "wavelength_m": self.bench.file.wavelength_m,
            "slm codes": self._path.levels,
            "slm shape": list(self._path.shape),
            "far field on the camera": round(self._path.px_per_cycle, 3),
        }

    def needed(self) -> list[Key]:
        of_panel: list[type[Fact]] = [Settling, Flicker, Gamma, Crosstalk, Unmodulated, BeamField]
        of_camera: list[type[Fact]] = [FarFieldMap, ModelFit, CameraFootprint, SentinelFrame]
        return [(kind, self.panel) for kind in of_panel] + [(kind, self.camera) for kind in of_camera]

    def is_done(self) -> bool:
        return all(self.bench.calibration.get(*key) for key in self.needed())

    def damage(self) -> str | None:
        require = self.bench.calibration.require
        beam, taps = require(BeamField, self.panel), require(Crosstalk, self.panel).taps or ((), ())
        window, knots = require(CameraFootprint, self.camera).window[2:], knot_counts(self._path.shape)
        for name, rows, (height, width) in (
            ("beam", beam.real, knots),
            ("beam", beam.imaginary, knots),
            ("crosstalk", taps, BenchModel(self._path).crystal.taps.shape),
            ("sentinel frame", require(SentinelFrame, self.camera).counts, window),
        ):
            if [len(row) for row in rows] != [width] * height:
                return f"its {name} does not have {height}×{width} values"
        if not np.linalg.det(require(FarFieldMap, self.camera).px_per_cycle):
            return "its camera's map has no inverse"
        if require(Unmodulated, self.panel).share > _MOST_UNMODULATED:
            return "its panel leaves most of the light unmodulated"
        return None

    def still_true(self, path: Path) -> bool:
        return self._matches_sentinel(self._sentinel(), path)

    def _sentinel(self) -> SlmPattern:
        """The same at every seed, and whatever the gamma table."""
        table, band = GammaTable.linear(self.bench.slm.spec.bits), widest_band(self._path.shape)
        return on_panel(self.bench, speckle_codes(self.bench, table, band, np.random.default_rng(0)))

    def measure(self) -> None:
        bench, path, model = self.bench, self._path, BenchModel(self._path)
        bench.on_progress("Calibrating", 0, _STAGES)
        bench.settle_s[self.panel] = bench.settle_s.nominal[self.panel]
        zero_px = start.find_zero_order(bench)
        band = start.frame_band(bench, zero_px, path.px_per_cycle, widest_band(path.shape))
        # The zero order's exposure is short, which shows flicker best.
        repeats = Repeats.take(bench, start.halves(bench, path.levels * 2 // 3), FLICKER_FRAMES)
        bench.calibration.put(self.panel, find_flicker(repeats))
        with bench.keeping_view():
            self._watch(zero_px)
        bench.on_progress("Calibrating", 1, _STAGES)

        has_table = self._setup.gamma_table is not None
        table = bench.gamma.nominal[self.panel] if has_table else start.rough_gamma(bench)
        model.crystal.set_gamma(table.phase_rad)
        model.camera = start.rough_map(bench, table, zero_px, path.px_per_cycle, _GRATING * band)
        bench.on_progress("Calibrating", 2, _STAGES)

        bench.set_view(exposure_s=bench.calibration.require(CameraFootprint, self.camera).exposure_s)
        probes = measure_probes(bench, table, band)
        bench.sentinel.check()
        bench.on_progress("Calibrating", 3, _STAGES)

        found = fit(model, probes)
        pictures = [("camera", found.measured[0]), (f"model, {found.correlation:.4f}", found.predicted[0])]
        bench.exhibits.append(Images("A pattern that the fit has not seen", pictures))
        if not found.correlation >= _LEAST_CORRELATION:
            raise BenchError(
                f"{self.camera}: the fitted model predicts new frames with a correlation of only "
                f"{found.correlation:.2f}. Check the focus, the light's polarisation, and that nothing cuts "
                "or scatters the light after the panel"
            )
        store_model(bench, model, is_sign_known=has_table)
        bench.calibration.put(self.camera, ModelFit(residual=found.residual))
        bench.on_progress("Calibrating", _STAGES, _STAGES)

    def _watch(self, zero_px: NDArray) -> None:
        """Expose for speckle, start the sentinel, and find the wait."""
        bench, sentinel = self.bench, self._sentinel()
        expose_for_speckle(bench, sentinel.codes)
        flickers = bench.calibration.require(Flicker, self.panel).frequency_hz
        noise = round(float(np.ptp(Repeats.take(bench, sentinel, _REPEATS).swing)), 4) if flickers else 0.0
        bench.sentinel.watch(sentinel, noise=noise)
        if self._setup.settle_s is None:
            other = on_panel(bench, sentinel.codes[::-1, ::-1])
            bench.settle_s[self.panel] = measure_settling(bench, sentinel, other)
        view, frame = bench.view(), bench.snap([sentinel]).pixels[0] - bench.dark()
        bench.calibration.put(
            self.camera,
            SentinelFrame(counts=frame.round().astype(int).tolist(), noise=noise),
            CameraFootprint(
                window=view.region,
                exposure_s=view.exposure_s,
                centre_px=(zero_px - view.region[:2]).tolist(),
                diameter_px=None,
            ),
        )
