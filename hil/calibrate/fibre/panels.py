"""The modulator before a fibre, SLM or DMD, as something that shows a field on a grid of inputs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.facts import Crosstalk
from hil.bench.patterns import DmdPattern, SlmPattern, enlarge
from hil.bench.plain_patterns import carrier
from hil.benchfile.footprint import input_px
from hil_devices.codecs import GammaTable
from hil_devices.contracts import Region
from hil_devices.errors import InputError
from hil_models.matrix.transmission import Selection, unmask
from hil_models.shaping.encodings import encode_amplitudes, encode_fields, lee_hologram

_LEAST_CARRIER = 1.5  # cycles per input, which keeps the other orders out of the fibre


class SlmPanel:
    """An SLM, which shows phase directly and amplitude by stripes that send light past the fibre.

    Patterns leave out the flatness correction. The matrix takes up the backplane's shape anyway, and the
    correction's wraps would spoil the stripes that carry amplitude.
    """

    amplitude_sign = -1
    """The field that an amplitude of 1 gives."""

    def __init__(self, bench: Bench, name: str) -> None:
        self._bench, self.name, self.spec = bench, name, bench.devices[name].spec
        self.input_px = input_px(bench.file, name)

    @property
    def table(self) -> GammaTable:
        return self._bench.gamma[self.name]

    def speckle(self, rng: np.random.Generator) -> SlmPattern:
        """Random inputs over the whole panel, which need no calibration."""
        dtype = np.uint8 if self.spec.bits == 8 else np.uint16
        codes = rng.integers(2**self.spec.bits, size=_whole_grid(self), dtype=dtype)
        whole = Region(0, 0, *self.spec.shape)
        return SlmPattern(enlarge(codes, self.input_px)[whole.slices], whole, self.name)

    def opposed(self, pattern: Any, where: tuple[slice, ...]) -> SlmPattern:
        """`pattern` with about half a turn added to some of its pixels."""
        codes = pattern.codes.copy()
        codes[where] ^= 2 ** (self.spec.bits - 1)
        return replace(pattern, codes=codes)

    def phases(self, phases: NDArray, inputs: Selection, region: Region) -> SlmPattern:
        """One value for each true cell of `inputs`. The other cells always show phase 0."""
        return self.blocks(unmask(phases, inputs), self.input_px, region)

    def blocks(self, phases: NDArray, side_px: int, region: Region) -> SlmPattern:
        """Each of `phases` [row, column] on a square of `side_px` pixels."""
        return SlmPattern(enlarge(self.table.encode(phases), side_px), region, self.name)

    def amplitudes(self, amplitudes: NDArray, inputs: Selection, region: Region) -> SlmPattern:
        # Stripes are alike in every row of an input, so one row is encoded.
        side = self.input_px
        phases = encode_amplitudes(unmask(amplitudes, inputs), side, self._crosstalk_px())[::side]
        return SlmPattern(
            self.table.encode(phases * inputs.repeat(side, 1)).repeat(side, 0), region, self.name
        )

    def fields(self, fields: NDArray, inputs: Selection, region: Region) -> SlmPattern:
        phases = encode_fields(unmask(fields, inputs) + ~inputs, self.input_px, self._crosstalk_px())
        return SlmPattern(self.table.encode(phases), region, self.name)

    def prepare_encoding(self) -> None:
        """Amplitude is carried by stripes, whose depths must allow for the crosstalk."""
        self._crosstalk_px()

    def _crosstalk_px(self) -> float:
        return self._bench.calibration.require(Crosstalk, self.name).sigma_px


class DmdPanel:
    """A DMD, which shows a field as a Lee hologram: binary fringes whose position carries the phase.

    The beam's tilt sends one diffraction order along the axis, and the fibre rejects the rest.
    """

    amplitude_sign = 1

    def __init__(self, bench: Bench, name: str) -> None:
        self.name, self.spec, self.table = name, bench.devices[name].spec, GammaTable.linear()
        self.input_px = input_px(bench.file, name)
        cycles_per_rad = self.spec.pitch_m / bench.file.wavelength_m
        self.carrier = carrier(bench.file, name)
        if np.hypot(*self.carrier) * self.input_px < _LEAST_CARRIER or max(np.abs(self.carrier)) >= 0.5:
            raise InputError(
                f"optics.beam.tilt_rad: {name} shows phase by Lee holograms, which need a beam tilted by "
                f"{_LEAST_CARRIER / self.input_px / cycles_per_rad:.3g} rad or more, and by less than "
                f"{0.5 / cycles_per_rad:.3g} along each axis"
            )

    def speckle(self, rng: np.random.Generator) -> DmdPattern:
        inputs = np.ones(_whole_grid(self), bool)
        return self.phases(rng.uniform(0, 2 * np.pi, inputs.size), inputs, Region(0, 0, *self.spec.shape))

    def opposed(self, pattern: Any, where: tuple[slice, ...]) -> DmdPattern:
        planes = pattern.planes.copy()
        planes[0][where] ^= True
        return replace(pattern, planes=planes)

    def phases(self, phases: NDArray, inputs: Selection, region: Region) -> DmdPattern:
        return self.fields(np.exp(1j * phases), inputs, region)

    def blocks(self, phases: NDArray, side_px: int, region: Region) -> DmdPattern:
        return self._hologram(np.exp(1j * phases), side_px, region)

    def fields(self, fields: NDArray, inputs: Selection, region: Region) -> DmdPattern:
        return self._hologram(unmask(fields, inputs), self.input_px, region)

    def _hologram(self, fields: NDArray, side_px: int, region: Region) -> DmdPattern:
        planes = lee_hologram(fields[None], side_px, self.carrier)[:, : region.height, : region.width]
        return DmdPattern(planes, [max(self.spec.min_plane_s, 1e-3)], region, self.name)

    amplitudes = fields

    def prepare_encoding(self) -> None:
        """Mirrors have no crosstalk to measure."""


FibrePanel = SlmPanel | DmdPanel


def fibre_panel(bench: Bench) -> FibrePanel:
    if bench.names("dmd") and not bench.names("slm"):
        return DmdPanel(bench, bench.name_of("dmd"))
    return SlmPanel(bench, bench.name_of("slm"))


def _whole_grid(panel: FibrePanel) -> list[int]:
    return [-(-side // panel.input_px) for side in panel.spec.shape]
