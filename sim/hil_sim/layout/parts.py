"""The passive parts of a light path: a bench file's `[optics.NAME]` tables.

A part's own keys are nominal, and anyone may read them. Its `emulator` table is truth, and may repeat them.
"""

import math
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from hil_devices.settings import (
    Angle,
    Carrier,
    File,
    Fraction,
    Number,
    Phase,
    Pitch,
    Positive,
    Settings,
    Side,
    Waist,
    Waves,
    Whole,
)
from hil_sim.layout.figures import true_figures
from hil_sim.optics.grid import Grid
from hil_sim.optics.rays import Rays, fourier, gap, lens, relay

MAX_MODES = 50_000
_RELAY_LENS_M = 0.1  # a relay's first focal length, which only sets the scale of its pupil

Distance = Annotated[Number, Field(ge=-20, le=20)]
OffAxis = Annotated[Number, Field(ge=-0.1, le=0.1)]


class Part(Settings):
    """Something that the light passes. Subclass it, or `Screen`, for a part of your own."""

    emulator: Settings = Settings()

    def rays(self) -> NDArray[np.float64]:
        """The ray-transfer (ABCD) matrix."""
        return np.eye(2)

    def jones(self) -> NDArray[np.complex128]:
        """The Jones matrix, losses included. The first axis is the laser's and the SLMs' polarisation."""
        return np.eye(2, dtype=complex)

    def as_built(self) -> Self:
        """The part with its errors applied."""
        return true_figures(self, self.emulator)


class Screen(Part):
    """A thin, fixed mask on a grid of its own. Light that misses the grid is lost."""

    shape: tuple[Side, Side]
    """Rows and columns of the mask."""
    pitch_m: Pitch
    """Distance between its samples."""

    def transmission(self, grid: Grid, wavelength_m: float, rng: np.random.Generator) -> NDArray:
        """The complex amplitude transmission at each sample. `rng` follows the run's seed."""
        raise NotImplementedError(f"{type(self).__name__} must define `transmission`")


class Beam(Part):
    """A Gaussian profile on the first panel. Without one, the lit window is evenly lit."""

    waist_m: Waist
    """Radius at which the intensity falls to 1/e²."""
    tilt_rad: tuple[Angle, Angle] = (0.0, 0.0)
    """Its angle to the axis along the rows and the columns. It selects the order of a DMD's Lee hologram."""


class GapTruth(Settings):
    length_error_m: Distance = 0.0
    """Added to the length."""


class Gap(Part):
    """Free space."""

    length_m: Annotated[Number, Field(ge=0, le=20)]
    """Distance along the axis."""
    emulator: GapTruth = GapTruth()

    def rays(self) -> NDArray[np.float64]:
        return gap(self.length_m)

    def as_built(self) -> Self:
        length_m = super().as_built().length_m + self.emulator.length_error_m
        return self.model_copy(update={"length_m": length_m})


class ImagingTruth(Settings):
    aberration_rad: Annotated[Number, Field(ge=0, le=2)] = 0.0
    """Random Zernike terms of orders 2 to 4, rms over the part of the pupil that the light can use."""


class Imaging(Part):
    """Lenses, which can be aberrated."""

    emulator: ImagingTruth = ImagingTruth()

    def pupils(self) -> list[Rays]:
        """The ray matrices from its entrance to the planes, all equivalent, in which its aberration acts."""
        return [np.eye(2)]


class Lens(Imaging):
    """A thin lens, wider than the beam."""

    focal_length_m: Distance
    """Negative for a diverging lens."""

    @model_validator(mode="after")
    def _focuses(self) -> Self:
        if self.focal_length_m == 0:
            raise ValueError("focal_length_m must not be 0")
        return self

    def rays(self) -> NDArray[np.float64]:
        return lens(self.focal_length_m)

    def pupils(self) -> list[Rays]:
        return [np.eye(2), self.rays()]


class Objective(Imaging):
    """A lens that is in focus: it carries the light from its pupil to its focal plane, with no gaps."""

    focal_length_m: Annotated[Number, Field(ge=1e-5, le=20)]
    """The tube lens's focal length over the magnification on the barrel."""

    def rays(self) -> NDArray[np.float64]:
        return fourier(self.focal_length_m)


class Relay(Imaging):
    """A 4f system that images one plane onto the next, taken as upright."""

    magnification: Annotated[Number, Field(ge=1e-4, le=1e4)]
    """Image size over object size."""

    def rays(self) -> NDArray[np.float64]:
        return relay(self.magnification)

    def pupils(self) -> list[Rays]:
        return [fourier(_RELAY_LENS_M)]


class Iris(Part):
    """A round opening, in any plane after the first panel."""

    diameter_m: Annotated[Number, Field(ge=1e-7, le=0.2)]
    """Diameter of the opening."""
    centre_m: tuple[OffAxis, OffAxis] = (0.0, 0.0)
    """Its centre, from the optical axis along the rows and the columns."""

    @property
    def width_m(self) -> float:
        """Diameter of the circle about the axis that holds the opening."""
        return self.diameter_m + 2 * math.hypot(*self.centre_m)


class Attenuator(Part):
    """A neutral filter."""

    transmission: Fraction
    """Share of the power that passes."""

    def jones(self) -> NDArray[np.complex128]:
        return math.sqrt(self.transmission) * super().jones()


class Splitter(Attenuator):
    """A non-polarising beam splitter."""

    transmission: Fraction = 0.5
    """Share of the power that goes on along the path."""
    branch: tuple[str, ...] = ()
    """The parts and the detector that the rest of the power meets, in order."""

    def reflected(self) -> Attenuator:
        return Attenuator(transmission=1 - self.transmission)


class Polariser(Part):
    """An ideal linear polariser."""

    angle_rad: Angle = 0.0
    """Its axis, from the laser's polarisation."""

    def jones(self) -> NDArray[np.complex128]:
        return _retarder(self.angle_rad, 0.0)


class WavePlate(Part):
    """A retarder."""

    retardance_waves: Waves
    """0.5 for a half-wave plate, 0.25 for a quarter-wave plate."""
    angle_rad: Angle = 0.0
    """Its fast axis, from the laser's polarisation."""

    def jones(self) -> NDArray[np.complex128]:
        return _retarder(self.angle_rad, np.exp(2j * np.pi * self.retardance_waves))


def _retarder(angle_rad: float, slow: complex) -> NDArray[np.complex128]:
    """Passes the polarisation at `angle_rad`, and multiplies the one across it by `slow`."""
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    turn = np.array([[cos, -sin], [sin, cos]], dtype=complex)
    return turn @ np.diag([1, slow]) @ turn.T


class MediumTruth(Settings):
    cross_polarisation: Fraction = 0.0
    """Share of the power that leaves in the other polarisation."""
    correlation_after_hour: Annotated[Fraction, Field(gt=0)] = 1.0
    """The output field's correlation falls as this value to the power (t / hour)²."""
    matrix: File | None = None
    """A measured matrix [output, input], in place of the computed one."""
    matrix_key: str | None = None
    """Which array of that file, if it holds several."""
    matrix_index: Annotated[Whole, Field(le=10**6)] | None = None
    """Which matrix, counted from 0, if that array is a stack of them."""
    matrix_scale: Annotated[Number, Field(ge=1e-9, le=1e3)] = 1.0
    """The amplitude that its best-transmitted input keeps."""
    modes: File | None = None
    """For a matrix between modes: a file with `modes_in` and `modes_out`, each [mode, pixel]."""
    input_shape: tuple[Side, Side] | None = None
    """Rows and columns of the measured input pixels. By default, a square."""
    output_shape: tuple[Side, Side] | None = None
    """Rows and columns of the measured output pixels. By default, a square."""
    input_pitch_m: Pitch | None = None
    """Size of those input pixels. By default, 97% of the light falls in the core or patch."""
    output_pitch_m: Pitch | None = None
    """Size of those output pixels. By default, 97% of the light falls in the core or patch."""


class Medium(Part):
    """A part that scrambles the light, so that only a matrix describes it."""

    holds_light: ClassVar[bool]
    """Whether all the light that leaves it can be on a camera."""

    na: Annotated[Number, Field(ge=1e-3, lt=1)]
    """Numerical aperture."""
    emulator: MediumTruth = MediumTruth()

    if TYPE_CHECKING:  # a key of some media, and a property of others

        @property
        def width_m(self) -> float:
            """Diameter of the patch that takes light and gives it."""

    @property
    def fades_outwards(self) -> bool:
        """Whether it takes its full NA only on the axis."""
        return False

    def v_number(self, wavelength_m: float) -> float:
        """The patch and the NA hold about V²/4 modes in each polarisation."""
        return math.pi * self.width_m * self.na / wavelength_m


class FibreTruth(MediumTruth):
    coupling: Fraction = 0.0
    """Share of the modes, nearest in propagation constant, that each mode mixes with."""
    mode_loss_db: Annotated[Number, Field(ge=0, le=100)] = 0.0
    """Loss of the highest mode. The lowest has none, and those between lose in proportion to their rank."""
    drift_mixing: Fraction = 0.0
    """Share of the modes that each exchanges light with as the fibre drifts. At 0, only their phases move."""


class Fibre(Medium):
    """A multimode fibre."""

    holds_light: ClassVar[bool] = True

    core_diameter_m: Positive
    """Diameter of the core."""
    profile: Literal["step", "graded"] = "step"
    """The core's index: even, or falling as a parabola from the axis."""
    length_m: Annotated[Positive, Field(le=1e6)]
    """Length from facet to facet."""
    core_index: Annotated[Number, Field(ge=1, le=5)] = 1.4607
    """Refractive index of the core."""
    emulator: FibreTruth = FibreTruth()

    @property
    def width_m(self) -> float:
        return self.core_diameter_m

    @property
    def fades_outwards(self) -> bool:
        return self.profile == "graded"


class Scatterer(Medium):
    """A thick scatterer, such as paint or tissue. Its speckle has grains of λ / 2 `na`."""

    holds_light: ClassVar[bool] = False

    width_m: Annotated[Positive, Field(le=0.1)]
    """Diameter of the patch that takes light and gives it."""
    transmission: Annotated[Fraction, Field(gt=0, le=0.25)] = 0.1
    """Mean share of the power that leaves within the NA. The best input passes up to four times that."""


class ReferenceTruth(Settings):
    carrier_per_px: tuple[Carrier, Carrier] = (1 / 3, 1 / 3)
    """Fringes per sensor pixel along the rows and the columns, which the arm's tilt sets."""
    drift_hz: Annotated[Number, Field(ge=-1e9, le=1e9)] = 0.0
    """Steady drift of the arm's phase, in cycles a second."""
    wander_rad: Annotated[Phase, Field(ge=0)] = 0.0
    """Random drift of the arm's phase over 5 to 500 seconds, rms."""
    curvature_waves: Waves = 0.0
    """Curvature of the arm's wavefront, from the axis to the beam's waist radius."""


class Reference(Part):
    """Where an off-axis reference arm joins the path. It is tapped just before the first panel."""

    shutter: str
    """The shutter that blocks this arm alone."""
    share: Fraction
    """Its power on joining, over the power at the first panel."""
    waist_m: Waist
    """Radius on the camera at which its intensity falls to 1/e²."""
    emulator: ReferenceTruth = ReferenceTruth()


class Diffuser(Screen):
    """A thin scatterer: square grains of random phase."""

    grain_px: Side = 1
    """Samples along a side of a grain."""

    def transmission(self, grid: Grid, wavelength_m: float, rng: np.random.Generator) -> NDArray:
        rows, columns = (np.arange(side) // self.grain_px for side in grid.shape)
        return np.exp(2j * np.pi * rng.random(grid.shape))[np.ix_(rows, columns)]


PARTS: dict[str, type[Part]] = {
    "attenuator": Attenuator,
    "beam": Beam,
    "diffuser": Diffuser,
    "fibre": Fibre,
    "gap": Gap,
    "iris": Iris,
    "lens": Lens,
    "objective": Objective,
    "polariser": Polariser,
    "reference": Reference,
    "relay": Relay,
    "scatterer": Scatterer,
    "splitter": Splitter,
    "wave-plate": WavePlate,
}
