"""What calibration can learn about a device, one type for each fact.

`calibration.json` and the records store a fact under the names of its class and fields, so renaming one
needs a migration.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from hil.bench.ports import Bandwidth, InputPort, OutputPort, Pair, Taps, Window
from hil.benchfile.scenarios.link import MatrixMethod
from hil_devices.codecs import GammaTable
from hil_devices.settings import Fraction, NonNegative, Positive, Settings
from hil_models.matrix.transmission import TransmissionMatrix


class Fact(Settings):
    """Something measured about one device."""


class Settling(Fact):
    """How long a panel takes to show a new pattern."""

    wait_s: NonNegative


class Gamma(Fact):
    """The phase that each of an SLM's codes gives."""

    phase_rad: tuple[float, ...]
    is_sign_measured: bool = False
    """One plane's intensities are the same if every phase is negated. Unless measured, it rises."""

    @classmethod
    def of(cls, table: GammaTable) -> Self:
        return cls(phase_rad=table.phase_rad.tolist())

    @cached_property
    def table(self) -> GammaTable:
        return GammaTable(self.phase_rad)


class Crosstalk(Fact):
    """How far the phase of an SLM's pixel spreads into its neighbours."""

    sigma_px: NonNegative
    """The standard deviation of the blur."""
    taps: Taps | None = None
    """Its shape, if that was measured."""
    lean_px: float = 0.0
    """How far every step of phase moves towards its lower side. The crystal's blur is not even."""


class Flicker(Fact):
    """The ripple of a panel's phase. An exposure of whole periods averages it away."""

    frequency_hz: Positive | None
    """None if no steady ripple was seen."""
    change: NonNegative
    """How much frames of one speckle differ, rms, over the speckle's own deviation."""


class Passband(Fact):
    """The gratings on a panel whose light reaches the camera, in cycles a pixel."""

    carrier: Pair
    bandwidth: Bandwidth
    """How far from the carrier three quarters of the light is lost."""


class Orientation(Fact):
    """How a second, defocused `camera` lies against this one."""

    camera: str
    transposed: bool
    flipped: tuple[bool, bool]
    """Whether its rows, and its columns, run backwards once it is transposed."""
    rotation_rad: float
    defocus_m: float


class Flatness(Fact):
    """The phase that an SLM's backplane adds over its window."""

    weights_rad: tuple[float, ...]
    """One for each of the Legendre terms in `hil_models.d2nn.slm_response.FLATNESS_TERMS`."""


class Unmodulated(Fact):
    """The light that an SLM reflects unchanged."""

    share: Fraction
    """Of the power."""
    phase_rad: float
    """Against code 0."""


class Leak(Fact):
    """The light from a DMD's mirrors when they are off."""

    amplitude: float
    """Over that of a mirror that is on."""


class PanelFootprint(Fact):
    """The part of a panel whose light reaches the camera."""

    centre_px: Pair
    size_px: tuple[Positive, Positive] | None = None
    """None in a file of format 1, for which the bench file's figure stands in."""
    is_round: bool = True


class CameraFootprint(Fact):
    """Where the light lies on a camera, with the window and exposure that suit its speckle."""

    window: Window
    exposure_s: Positive
    centre_px: Pair
    """Within the window."""
    diameter_px: Positive | None
    """Of the lit area, which the speckle's grain makes a little wider. None if the light fills the window."""
    bandwidth: Bandwidth | None = None
    """None in a file of format 1, for which the bench file's figure stands in."""

    @model_validator(mode="after")
    def _is_inside(self) -> Self:
        if not all(0 <= at < size for at, size in zip(self.centre_px, self.window[2:], strict=True)):
            raise ValueError("its centre_px lies outside its window")
        return self


class SentinelFrame(Fact):
    """A camera's frame of a fixed pattern. While the pattern gives this frame, the bench has not changed."""

    counts: list[list[int]]
    noise: NonNegative = 0.0
    """The most by which two such frames differed, over the frame's own deviation."""


class Registration(Fact):
    """Where the window of an SLM or a camera lies, against the axis through the DMD's window."""

    region: tuple[int, int, int, int]
    transposed: bool
    flipped: tuple[Annotated[int, Field(ge=-2, le=-1)], ...]
    """The axes that run backwards on the device: -2 for rows and -1 for columns."""
    centre_m: tuple[float, float]
    """The offset that is left once the window is on the nearest whole pixel."""
    rotation_rad: float


class BeamField(Fact):
    """The beam's amplitude and wavefront on an SLM, with every aberration between it and the camera."""

    curvature_waves: float
    """From the panel's centre to the middle of its longer edge."""
    real: list[list[float]]
    imaginary: list[list[float]]
    """The rest of the field, at the knots of the spline in `hil_models.twin.beam`."""


class FarFieldMap(Fact):
    """Where on a camera the light of each grating lands."""

    zero_px: Pair
    """The zero order."""
    px_per_cycle: tuple[Pair, Pair]
    """Its shift for a grating of one cycle a pixel [camera's axis, panel's axis]."""


class Gaps(Fact):
    """The distances from each plane to the next, on the way from the DMD to a camera."""

    lengths_m: tuple[Positive, ...]
    """From the fit of the whole model."""
    lens_lengths_m: tuple[float, ...]
    """From the lens scans alone, which give that fit its start."""
    lens_powers: list[list[float]]
    """Each set of lenses, one on each SLM, that imaged the DMD on the camera. In dioptres."""


class ModelFit(Fact):
    """How well the model of a bench explains a camera's frames."""

    residual: float
    window_sides_px: tuple[int, ...] = ()
    """The windows that it was fitted or last checked with, from the DMD's to the camera's."""


class Matrix(Fact):
    """The transmission matrix from a panel to the camera."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    transmission: TransmissionMatrix
    inputs: InputPort
    outputs: OutputPort
    measured_s: float
    """The bench's clock halfway through the measurement. The medium has been drifting since then."""
    method: MatrixMethod


Key = tuple[type[Fact], str]
"""A kind of fact, and the name of the device that it is about."""
Facts = Mapping[Key, Fact]

FACT_KINDS = {kind.__name__: kind for kind in Fact.__subclasses__()}
"""By the names that files give them."""


def by_device(facts: Facts) -> dict[str, dict[str, Fact]]:
    """Facts as files hold them: by device, and then by the name of their kind."""
    table: dict[str, dict[str, Fact]] = {}
    for (kind, device), fact in facts.items():
        table.setdefault(device, {})[kind.__name__] = fact
    return table
