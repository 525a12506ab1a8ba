"""What calibration can learn about a device, one type for each fact.

`calibration.json` and the records store a fact under the names of its class and fields, so renaming one
needs a migration.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from hil.benchfile.scenarios.fibre import MatrixMethod
from hil_devices.codecs import GammaTable
from hil_devices.settings import Fraction, NonNegative, Positive, Settings, Side, Whole
from hil_models.matrix.transmission import TransmissionMatrix

Window = tuple[Whole, Whole, Side, Side]
"""Top, left, height and width, in a device's pixels."""


class Fact(Settings):
    """Something measured about one device."""


class Settling(Fact):
    """How long a panel takes to show a new pattern."""

    wait_s: NonNegative


class Gamma(Fact):
    """The phase that each of an SLM's codes gives."""

    phase_rad: tuple[float, ...]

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


class CoreOnPanel(Fact):
    """The footprint of a fibre's core on the panel that feeds it."""

    centre_px: tuple[float, float]


class CoreOnCamera(Fact):
    """The footprint of a fibre's core on a camera, with the window and exposure that suit its speckle."""

    window: Window
    exposure_s: Positive
    core_centre_px: tuple[float, float]
    """Within the window."""
    core_diameter_px: Positive
    """Of the lit area, which the speckle's grain makes a little wider than the core."""

    @model_validator(mode="after")
    def _is_inside(self) -> Self:
        if not all(0 <= at < size for at, size in zip(self.core_centre_px, self.window[2:], strict=True)):
            raise ValueError("its core_centre_px lies outside its window")
        return self


class SentinelFrame(Fact):
    """A camera's frame of a fixed pattern. While the pattern gives this frame, the bench has not changed."""

    counts: list[list[int]]


class Registration(Fact):
    """Where the window of an SLM or a camera lies, against the axis through the DMD's window."""

    region: tuple[int, int, int, int]
    transposed: bool
    flipped: tuple[Annotated[int, Field(ge=-2, le=-1)], ...]
    """The axes that run backwards on the device: -2 for rows and -1 for columns."""
    centre_m: tuple[float, float]
    """The offset that is left once the window is on the nearest whole pixel."""
    rotation_rad: float


class Gaps(Fact):
    """The distances from each plane to the next, on the way from the DMD to a camera."""

    lengths_m: tuple[Positive, ...]
    """From the fit of the whole model."""
    lens_lengths_m: tuple[float, ...]
    """From the lens scans alone, which give that fit its start."""
    lens_powers: list[list[float]]
    """Each set of lenses, one on each SLM, that imaged the DMD on the camera. In dioptres."""


class ModelFit(Fact):
    """How well the model of a diffractive bench explains a camera's frames."""

    residual: float
    window_sides_px: tuple[int, ...] = ()
    """The windows that it was fitted or last checked with, from the DMD's to the camera's."""


class Matrix(Fact):
    """The transmission matrix from a panel to the camera."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    transmission: TransmissionMatrix
    measured_s: float
    """The bench's clock halfway through the measurement. The fibre has been drifting since then."""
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
