"""A calibrated fibre bench, as input fields and output intensities."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.facts import CoreOnCamera, CoreOnPanel, Matrix
from hil.bench.patterns import Pattern
from hil.benchfile.footprint import footprint, output_stride
from hil.calibrate.fibre.panels import fibre_panel
from hil.calibrate.fibre.survey import FibreSurvey, measured_light
from hil_devices.contracts import Region
from hil_devices.errors import BenchError

_WINDOW_STEP_PX = 4  # calibration places the camera's window on multiples of this


class FibreLink:
    """Where the inputs lie on the panel, and the outputs on the camera."""

    def __init__(self, bench: Bench) -> None:
        """For a bench that is calibrated. `calibrated_link` sees to that."""
        self.bench = bench
        self.panel = panel = fibre_panel(bench)
        self.calibration = calibration = bench.calibration.require(CoreOnCamera, bench.camera.name)
        beam = bench.calibration.require(CoreOnPanel, panel.name)
        self.input_px = panel.input_px
        self.inputs_across = footprint(bench.file, panel.name).diameter_px / self.input_px
        # One extra input across, so that inputs which the core covers only in part are included.
        across = self.inputs_across + 1
        side = math.ceil(across)
        self.inputs = _disc((side, side), ((side - 1) / 2,) * 2, across)
        extent = side * self.input_px
        top, left = (round(centre - (extent - 1) / 2) for centre in beam.centre_px)
        if min(top, left) < 0 or top + extent > panel.spec.shape[0] or left + extent > panel.spec.shape[1]:
            raise BenchError(
                f"{panel.name}: the fibre's light comes from the edge of the panel; centre the beam"
            )
        self.region = Region(top, left, extent, extent)

        self.light = measured_light(bench, calibration)
        self.core = _disc(calibration.window[2:], calibration.core_centre_px, self.light.diameter_px)
        self.stride = output_stride(self.light)
        lit_px = calibration.core_diameter_px + 0.5 / self.light.bandwidth
        self.lit = _disc(self.core.shape, calibration.core_centre_px, lit_px)
        """The core and a grain beyond, since the light fades gradually, most of all from a graded core."""
        self.outputs = np.zeros_like(self.core)
        """The lit pixels that a matrix has rows for: every `stride`th, which oversamples the field."""
        self.outputs[:: self.stride, :: self.stride] = self.lit[:: self.stride, :: self.stride]

    @property
    def input_count(self) -> int:
        return int(self.inputs.sum())

    def is_near(self, region: Region, window: Region) -> bool:
        """Whether another calibration of this bench might have put the inputs and the window there."""
        pairs = (
            (region, self.region, self.input_px),
            (window, Region(*self.calibration.window), _WINDOW_STEP_PX),
        )
        return all(
            new.shape == old.shape and np.abs(np.subtract(new[:2], old[:2])).max() <= most_px
            for new, old, most_px in pairs
        )

    def moved_to(self, region: Region, window: Region) -> "FibreLink":
        """The link with its inputs and its window there. A matrix that was measured elsewhere is dropped."""
        store, old = self.bench.calibration, self.calibration
        if (region, window) == (self.region, old.window):
            return self
        middle = (region.top + (region.height - 1) / 2, region.left + (region.width - 1) / 2)
        row, column = np.add(old.core_centre_px, old.window[:2]) - window[:2]
        moved = {"window": tuple(window), "core_centre_px": (float(row), float(column))}
        store.put(self.panel.name, CoreOnPanel(centre_px=middle))
        store.put(self.bench.camera.name, old.model_copy(update=moved))
        store.discard(Matrix, self.panel.name)
        return calibrated_link(self.bench)

    def random_phases(self, count: int, purpose: str) -> NDArray[np.float64]:
        return self.bench.rng(purpose).uniform(0, 2 * np.pi, (count, self.input_count))

    def pattern(self, phases: NDArray) -> Pattern:
        """The panel's pattern for one phase at each input."""
        return self.panel.phases(phases, self.inputs, self.region)

    def patterns(self, phases: NDArray) -> Iterator[Pattern]:
        return map(self.pattern, phases)

    def prepare_encoding(self) -> None:
        """Call it before a long measurement, to learn early that the panel cannot encode amplitude."""
        self.panel.prepare_encoding()

    def encoded_patterns(self, fields: NDArray) -> Iterator[Pattern]:
        """Patterns for fields [pattern, input] of modulus up to 1. Real ones are far quicker to encode, and
        come out times `panel.amplitude_sign`.
        """
        self.prepare_encoding()
        encode = self.panel.fields if np.iscomplexobj(fields) else self.panel.amplitudes
        return (encode(field, self.inputs, self.region) for field in fields)

    def frames(self, phases: NDArray, **options: Any) -> NDArray[np.float32]:
        """The camera's window [pattern, row, column] for phases [pattern, input]."""
        return self.bench.measure(self.patterns(phases), count=len(phases), **options)

    def samples(self, patterns: Iterable[Pattern], where: NDArray, **options: Any) -> NDArray[np.float32]:
        """Some of the window's pixels [pattern, pixel], without holding the whole frames."""
        dark = self.bench.dark()[where]
        blocks = self.bench.acquire(patterns, **options)
        return np.concatenate([frames.pixels[:, where] - dark for frames in blocks])

    def on_grid(self, images: NDArray) -> NDArray:
        """The window [..., row, column] at the spacing of the outputs."""
        return images[..., :: self.stride, :: self.stride]


def calibrated_link(bench: Bench) -> FibreLink:
    """Lights and calibrates the bench, if that is still to do."""
    survey = FibreSurvey(bench)
    survey.ensure()
    survey.look_at_core()
    return FibreLink(bench)


def _disc(shape: tuple[int, int], centre: tuple[float, ...], diameter: float) -> NDArray[np.bool_]:
    rows, columns = np.indices(shape)
    return np.hypot(rows - centre[0], columns - centre[1]) <= diameter / 2
