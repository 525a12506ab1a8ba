"""What each emulated device really does: a bench file's `emulator` tables. Every default is ideal.

Only `sim` and tests may read these. Scenarios and calibrations have to measure them.
Each table also takes the numeric keys of its device's spec: see `hil_sim.layout.figures`.
"""

import math
from typing import Annotated, Self

from pydantic import Field, model_validator

from hil_devices.settings import (
    MAX_SIDE_PX,
    Angle,
    Count,
    Delay,
    Electrons,
    File,
    Flag,
    Fraction,
    NonNegative,
    Number,
    Phase,
    Settings,
    Side,
    Wavelength,
    Waves,
)

Offset = Annotated[Number, Field(ge=-MAX_SIDE_PX, le=MAX_SIDE_PX)]
Skew = Annotated[Number, Field(ge=-0.9, le=0.9)]


class Placed(Settings):
    offset_px: tuple[Offset, Offset] = (0.0, 0.0)
    """Rows and columns from the device's centre to where the optical axis meets it."""
    rotation_rad: Angle = 0.0
    """Turn about the optical axis. With `flip`, quarter turns give all eight orientations."""
    flip: tuple[Flag, Flag] = (False, False)
    """Whether the rows, and the columns, run backwards."""


class PanelTruth(Placed):
    lit_px: tuple[Side, Side] | None = None
    """Size of the lit window about the axis. By default, what is imaged onto an iris or a medium, or all."""
    latency_s: Delay = 0.0
    """Delay from a command to the first change."""


class SlmTruth(PanelTruth):
    gamma: Annotated[Number, Field(ge=0.01, le=100)] = 1.0
    """Exponent of the response: phase = stroke × (code / 2^bits)^gamma."""
    stroke_rad: Annotated[Phase, Field(ge=-100, le=100)] = 2 * math.pi
    """Phase range of the codes. Negative if the phase falls as the code rises."""
    s_curve: Fraction = 0.0
    """How far that response is bent into an S. At 1 it is half a cosine, flat at both ends."""
    phase_rad: tuple[Phase, ...] | None = None
    """The phase of every code, in place of `gamma`, `stroke_rad` and `s_curve`."""
    stroke_wavelength_m: Wavelength | None = None
    """Wavelength at which that response holds; it scales as 1/wavelength. By default, the bench's."""
    crosstalk_px: Annotated[NonNegative, Field(le=8)] = 0.0
    """Standard deviation of the blur of the phase between pixels."""
    crosstalk_exponent: Annotated[Number, Field(ge=0.5, le=4)] | None = None
    """The blur falls as exp(−r^this), so below 2 its tails are heavy. By default it is a Gaussian."""
    crosstalk_aspect: Annotated[Number, Field(ge=0.25, le=4)] = 1.0
    """The blur's reach from row to row, over its reach from column to column."""
    crosstalk_skew: tuple[Skew, Skew] = (0.0, 0.0)
    """The blur reaches 1 + this towards later rows, and columns, and 1 − this towards earlier ones."""
    crosstalk_spread_px: Annotated[Number, Field(ge=-1, le=1)] = 0.0
    """How far the higher phase pushes each edge into the lower. No kernel does this: it is not linear."""
    unmodulated: Fraction = 0.0
    """Share of the reflected power that the crystal leaves unchanged."""
    backplane_waves: Waves = 0.0
    """Curvature of the backplane, from its centre to the middle of its shorter side."""
    flatness_rad: Annotated[Phase, Field(ge=0)] = 0.0
    """Smooth random aberration over the lit window, rms."""
    ripple_rad: Annotated[Number, Field(ge=0, le=10)] = 0.0
    """Random waviness of the surface, rms. No low-order polynomial fits it."""
    ripple_px: Annotated[Number, Field(ge=4, le=MAX_SIDE_PX)] | None = None
    """Its typical period. By default, a sixth of the panel's shorter side."""
    flatness: File | None = None
    """A vendor's 8-bit flatness correction; the panel has the aberration that it would cancel."""
    flatness_key: str | None = None
    """Which array of that file, if it holds several."""
    flicker_rad: Annotated[Angle, Field(ge=0)] = 0.0
    """Peak-to-peak flicker at a phase of π. It grows with the phase."""
    flicker_hz: Annotated[Number, Field(ge=1e-3, le=1e6)] = 120.0
    """Frequency of that flicker."""
    settle_s: Delay = 0.0
    """Time for the crystal to come within 1% of a step, after the latency."""
    settle_ratio: Annotated[Number, Field(ge=0.01, le=100)] = 1.0
    """Settling time of a rising phase over that of a falling one. The slower takes `settle_s`."""

    @model_validator(mode="after")
    def _modulates(self) -> Self:
        if not self.stroke_rad:
            raise ValueError("stroke_rad must not be 0")
        return self


class DmdTruth(PanelTruth):
    contrast: Annotated[Number, Field(ge=1, le=1e12)] | None = None
    """Power from a mirror that is on, over one that is off."""


class CameraTruth(Placed):
    gain_dn_per_e: Annotated[Number, Field(ge=1e-9, le=1e6)] | None = None
    """Counts per electron. By default a full well gives the top count."""
    black_dn: Annotated[Number, Field(ge=0, le=65535)] = 8.0
    """Counts without light."""
    shot_noise: Flag = True
    """Whether electrons arrive at random."""
    dark_current_e_per_s: Electrons = 0.0
    """Electrons that a pixel gathers without light."""
    gain_nonuniformity: Annotated[Fraction, Field(le=0.2)] = 0.0
    """Fixed spread of the pixels' responses (PRNU), rms."""
    dark_nonuniformity_e: Annotated[Electrons, Field(le=1e6)] = 0.0
    """Fixed spread of the pixels' dark levels (DSNU), rms."""
    hot_pixels: Fraction = 0.0
    """Share of the pixels that are hot."""
    hot_current_e_per_s: Electrons = 2e5
    """Dark current of a hot pixel."""
    rolling_shutter: Flag = False
    """Whether each row is exposed `line_time_s` later than the one before."""
    left_aligned: Flag = False
    """Deliver the bits at the top of each 16-bit word, as some SDKs do."""
    queue_frames: Annotated[Count, Field(le=10**9)] = 1024
    """Frames that can wait to be read. Later ones are dropped."""
    samples_per_pixel: Annotated[Count, Field(le=8)] | None = None
    """The fewest field samples along a side of a binned pixel. By default, one for each sensor pixel."""


class PhotodiodeTruth(Settings):
    noise_v: Annotated[NonNegative, Field(le=10)] = 0.0
    """Electronic noise of one sample, rms. Shot noise comes on top."""
    offset_v: Annotated[Number, Field(ge=-10, le=10)] = 0.0
    """The voltage without light."""


class LaserTruth(Settings):
    warm_up_s: Annotated[Number, Field(ge=0, le=1e5)] = 0.0
    """Time from the start of emission to within 1% of the setpoint."""
    noise: Annotated[Fraction, Field(le=0.1)] = 0.0
    """Relative power noise between 0.3 and 100 Hz, rms."""
    drift: Annotated[Fraction, Field(le=0.1)] = 0.0
    """Relative power drift over minutes to hours, rms."""
    power_log: File | None = None
    """A power meter's log, replayed in a loop as relative drift."""
    power_log_key: str | None = None
    """Which power column of that log, if it has several."""
    interlock_open: Flag = False
    """Refuse to emit."""


class MeterTruth(Settings):
    dark_w: Annotated[Number, Field(ge=-1, le=1)] = 0.0
    """Reading without light, until the meter is zeroed."""
    noise_w: Annotated[Number, Field(ge=0, le=1)] = 0.0
    """Noise of one sample, rms."""


class ShutterTruth(Settings):
    leak: Fraction = 0.0
    """Share of the power that passes when closed."""


Truth = Settings
