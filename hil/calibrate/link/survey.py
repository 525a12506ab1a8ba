"""The calibration of one panel and one camera, whatever lies between them."""

import math
from pathlib import Path

import numpy as np

from hil.bench.bench import Bench
from hil.bench.events import log
from hil.bench.facts import (
    CameraFootprint,
    Fact,
    Facts,
    Flicker,
    Gamma,
    Key,
    PanelFootprint,
    Passband,
    SentinelFrame,
    Settling,
)
from hil.bench.guards.diagnosis import change
from hil.bench.patterns import Pattern
from hil.bench.ports import Encoding
from hil.benchfile.footprint import carrier, footprint, input_px, link_ends, the_medium
from hil.calibrate.exposure import auto_expose
from hil.calibrate.file import Geometry
from hil.calibrate.flicker import FLICKER_FRAMES, find_flicker
from hil.calibrate.link.camera_footprint import SPECKLE_FILL, camera_footprint, frame_light
from hil.calibrate.link.crosstalk import measure_crosstalk
from hil.calibrate.link.encoders import encoder_of
from hil.calibrate.link.gamma import measure_gamma
from hil.calibrate.link.panel_footprint import find_footprint
from hil.calibrate.link.passband import is_carrier_reversed, measure_passband, search_carrier
from hil.calibrate.link.rescaling import check_not_rescaled
from hil.calibrate.link.start import encoding_of, speckle_patterns
from hil.calibrate.repeats import Repeats
from hil.calibrate.settling import measure_settling
from hil.calibrate.survey import Survey
from hil.calibrate.window import look
from hil.results.outcome import Images
from hil_devices.contracts import Region
from hil_devices.errors import BenchError

_STAGES = 5
_FRAMING_SPECKLES = 4
_CORE_SPECKLES = 12
"""Their mean is smooth enough to show the light's edge."""
_REPEATS = 12
_EXPOSED_PIXELS, _MOST_SPECKLES = 2000, 128
_MOST_FLICKER = 0.6  # the `change` that the sentinel allows for, until flicker has been measured
_BEAM_MARGIN = 0.2  # of the footprint, on each side, which takes in all of its tails
_SUSPECT, _SURPRISING = 1.12, 1.3  # factors between a measured size and the bench file's


class LinkSurvey(Survey):
    def __init__(self, bench: Bench) -> None:
        super().__init__(bench, list(link_ends(bench.file)))
        (self.panel,) = self.panels
        self._is_slm = self.panel in bench.gamma
        self._setup = bench.file.devices[self.panel].setup
        encoding_of(bench)  # refuses a beam that the panel cannot use, before any light is on

    def geometry(self) -> Geometry:
        file, panel = self.bench.file, self.panel
        kind = file.devices[panel].kind
        geometry: Geometry = {
            "wavelength_m": file.wavelength_m,
            f"{kind} codes": len(encoding_of(self.bench).table.phase_rad),
            "input_px": input_px(file, panel),
        }
        for what, device in ((kind, panel), ("camera", self.camera)) if the_medium(file) else ():
            geometry[f"core on the {what}"] = round(float(footprint(file, device).diameter_px), 3)
        return geometry

    def needed(self) -> list[Key]:
        of_panel: list[type[Fact]] = [Settling, PanelFootprint, *([Gamma] if self._is_slm else [])]
        of_camera: list[Key] = [(CameraFootprint, self.camera), (SentinelFrame, self.camera)]
        return [(kind, self.panel) for kind in of_panel] + of_camera

    def settled_facts(self, stored: Facts) -> dict[Key, Fact]:
        """A gamma table that the bench file names is used as it is, but for a sign that was found wrong."""
        facts = super().settled_facts(stored)
        if self._is_slm and self._setup.gamma_table:
            table, old = self.bench.gamma.nominal[self.panel], stored.get((Gamma, self.panel))
            if not (isinstance(old, Gamma) and np.array_equal(old.phase_rad, -table.phase_rad)):
                facts[Gamma, self.panel] = Gamma.of(table)
        return facts

    def damage(self) -> str | None:
        store = self.bench.calibration
        height, width = store.require(CameraFootprint, self.camera).window[2:]
        if [len(row) for row in store.require(SentinelFrame, self.camera).counts] != [width] * height:
            return f"its sentinel frame does not have the window's {height}×{width} pixels"
        return None

    def is_done(self) -> bool:
        return all(self.bench.calibration.get(*key) for key in self.needed())

    def still_true(self, path: Path) -> bool:
        return self._fits_window() and self._matches_sentinel(self._sentinel(), path)

    def _fits_window(self) -> bool:
        """Whether the stored window is one that the bench file's `setup.window` would give."""
        light = self.bench.calibration.require(CameraFootprint, self.camera)
        wanted = self.bench.file.devices[self.camera].setup.window
        if not wanted or light.diameter_px is None:
            return wanted in (None, light.window)
        start, wanted_start = np.array(light.window[:2]), np.array(wanted[:2])
        return bool(
            (start >= wanted_start).all() and (start + light.window[2:] <= wanted_start + wanted[2:]).all()
        )

    def _sentinel(self) -> Pattern:
        return speckle_patterns(self.bench, 1, "sentinel")[0]

    def measure(self) -> None:
        bench, panel, store = self.bench, self.panel, self.bench.calibration
        bench.on_progress("Calibrating", 0, _STAGES)
        bench.settle_s[panel] = bench.settle_s.nominal[panel]
        overfills = self._find_light()
        base, speckles = self._sentinel(), speckle_patterns(bench, _CORE_SPECKLES, "speckle")
        repeats, noise = self._watch(base, speckles[:_FRAMING_SPECKLES])
        bench.on_progress("Calibrating", 1, _STAGES)

        if self._setup.settle_s is None:
            bench.settle_s[panel] = measure_settling(bench, speckles[0], speckles[1])
        frames = bench.measure(speckles)
        light = camera_footprint(bench, frames, overfills)
        bench.on_progress("Calibrating", 2, _STAGES)

        beam = find_footprint(bench, base, speckles[:2], repeats)
        store.put(panel, beam)
        bench.on_progress("Calibrating", 3, _STAGES)

        started = encoding_of(bench)
        if self._is_slm and self._setup.gamma_table:
            store.put(panel, Gamma.of(bench.gamma.nominal[panel]))
            self._turn_table_to_carrier()
        elif self._is_slm:
            table = measure_gamma(bench, panel, self._beam_region())
            store.put(panel, table.model_copy(update={"is_sign_measured": self._is_tilt_known(started)}))
        self._compare_sizes(beam, light)
        bench.on_progress("Calibrating", 4, _STAGES)

        self._measure_panel()
        store.put(self.camera, light.model_copy(update={"exposure_s": self._expose_for_probes()}))
        sentinel = self._sentinel()
        if encoding_of(bench).carrier != started.carrier:
            bench.sentinel.watch(sentinel, noise=noise)
        (frame,) = bench.measure([sentinel])
        bench.sentinel.check()
        store.put(self.camera, SentinelFrame(counts=frame.round().astype(int).tolist(), noise=noise))
        bench.on_progress("Calibrating", _STAGES, _STAGES)
        pictures = [("speckle", frame), ("mean", frames.mean(axis=0)), ("dark", bench.dark())]
        bench.exhibits.append(Images("Calibration frames", pictures))
        log.info(
            "calibrated", view=bench.view(), settle_s=bench.settle_s[panel], beam_centre_px=beam.centre_px
        )

    def complete(self) -> None:
        """Measure the passband and the crosstalk, which a file of format 1 lacks."""
        light = self.bench.calibration.require(CameraFootprint, self.camera)
        look(self.bench, light.window, light.exposure_s)
        self.bench.calibration.run_step("panel", self._measure_panel)

    def _measure_panel(self) -> None:
        bench, region = self.bench, self._beam_region()
        nominal = footprint(bench.file, self.panel).bandwidth if the_medium(bench.file) else None
        bench.calibration.put(self.panel, measure_passband(bench, region, nominal))
        if self._is_slm:
            bench.calibration.put(self.panel, measure_crosstalk(bench, region))

    def _turn_table_to_carrier(self) -> None:
        """A table from intensities may have either sign. With the wrong one, gratings turn the light away."""
        encoding, store = encoding_of(self.bench), self.bench.calibration
        if any(encoding.carrier) and is_carrier_reversed(self.bench, self._beam_region()):
            store.put(self.panel, Gamma(phase_rad=encoding.conjugated().phase_rad))

    def _expose_for_probes(self) -> float:
        """Phases through the gamma table can be far brighter than random codes, most of all on a carrier."""
        bench, region, rng = self.bench, self._beam_region(), np.random.default_rng(0)
        encoder, side_px = encoder_of(encoding_of(bench)), input_px(bench.file, self.panel)
        rows, columns = (side // side_px for side in region.shape)
        region = region._replace(height=rows * side_px, width=columns * side_px)
        # The brightest grain of a small window varies much from one speckle to the next.
        count = min(
            _FRAMING_SPECKLES + _EXPOSED_PIXELS // math.prod(bench.view().region.shape), _MOST_SPECKLES
        )
        phases = rng.uniform(0, 2 * np.pi, (count, rows, columns))
        return auto_expose(
            bench, [encoder.phases(each, side_px, region) for each in phases], fill=SPECKLE_FILL
        )

    def _find_light(self) -> bool:
        """Frame the camera, on the carrier that gives the most light. True if the light overfills it."""
        bench = self.bench

        def frame() -> bool:
            return frame_light(bench, self.camera, speckle_patterns(bench, _FRAMING_SPECKLES, "speckle"))

        overfills = frame()
        bench.sentinel.watch(self._sentinel(), noise=_MOST_FLICKER)
        if found := search_carrier(bench):
            bench.calibration.put(self.panel, Passband(carrier=found, bandwidth=encoding_of(bench).bandwidth))
            bench.notes.append(
                f"{self.panel}: the light needs a grating of about ({found[0]:.3f}, {found[1]:.3f}) cycles a "
                "pixel, which the bench file's optics.beam.tilt_rad does not give. The patterns carry it."
            )
            overfills = frame()
        return overfills

    def _watch(self, base: Pattern, speckles: list[Pattern]) -> tuple[Repeats, float]:
        """Find the flicker, and start the sentinel. Returns its repeats, and how far flicker swings them."""
        bench = self.bench
        repeats = Repeats.take(bench, base, FLICKER_FRAMES if self._is_slm else _REPEATS)
        if self._is_slm:
            bench.calibration.put(self.panel, find_flicker(repeats))
            if bench.view().exposure_s != auto_expose(bench, speckles, fill=SPECKLE_FILL):
                repeats = Repeats.take(bench, base, _REPEATS)
        noise = round(float(np.ptp(repeats.swing)), 4) if self._has_flicker() else 0.0
        bench.sentinel.watch(base, noise=noise)
        # A change just as the sentinel starts would be taken for the bench's normal state.
        watch, usual = bench.sentinel.watching, np.ptp(repeats.swing) + 2 * repeats.noise
        if watch and change(repeats.frames[-1], watch.frame) > usual + bench.file.acquisition.max_change:
            if cause := bench.lighting.laser_fault():
                raise BenchError(f"{self.camera}: the light changed during calibration. {cause}")
            bench.sentinel.forget()
            bench.sentinel.watch(base, noise=noise)
            repeats = Repeats.take(bench, base, _REPEATS)
        return repeats, noise

    def _has_flicker(self) -> bool:
        """Only a steady ripple excuses the sentinel. Any other unrest may be a fault."""
        flicker = self.bench.calibration.get(Flicker, self.panel)
        return bool(flicker and flicker.frequency_hz)

    def _is_tilt_known(self, encoding: Encoding) -> bool:
        """Whether the file says which order of the carrier is used. That fixes the sign of every phase."""
        return bool(np.dot(encoding.carrier, carrier(self.bench.file, self.panel)) > 0)

    def _beam_region(self) -> Region:
        beam = self.bench.calibration.require(PanelFootprint, self.panel)
        size = beam.size_px or (footprint(self.bench.file, self.panel).diameter_px,) * 2
        centre, reach = np.add(beam.centre_px, 0.5), np.multiply(size, 0.5 + _BEAM_MARGIN)
        shape = self.bench.devices[self.panel].spec.shape
        start, end = (np.clip(centre + sign * reach, 0, shape).round().astype(int) for sign in (-1, 1))
        return Region(*start.tolist(), *(end - start).tolist())

    def _compare_sizes(self, beam: PanelFootprint, light: CameraFootprint) -> None:
        """The measured sizes are used. One far from the file's is worth a note, and may be a fault."""
        bench = self.bench
        if not (medium := the_medium(bench.file)) or not medium[1].holds_light:
            return
        for device, size_px in (
            (self.panel, np.mean(beam.size_px or 0)),
            (self.camera, light.diameter_px or 0),
        ):
            ratio = size_px / footprint(bench.file, device).diameter_px
            off = max(ratio, 1 / ratio)
            if off > _SUSPECT and device in bench.gamma and not any(encoding_of(bench).carrier):
                check_not_rescaled(bench, device)
            if off > _SURPRISING:
                bench.notes.append(
                    f"{device}: the light of {medium[0]} is {ratio:.2f} times as wide there as the bench "
                    "file gives. Check the focus, the beam's width and the magnification."
                )
