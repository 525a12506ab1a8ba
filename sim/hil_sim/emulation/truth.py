"""What each emulated device really does: a bench file's `emulator` tables. Every default is ideal.

Only `sim` and tests may read these. Scenarios and calibrations have to measure them.
"""

import math
from typing import Annotated

from pydantic import Field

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


class Placed(Settings):
    offset_px: tuple[Offset, Offset] = (0.0, 0.0)
    """Rows and columns from the device's centre to where the optical axis meets it."""
    rotation_rad: Annotated[Number, Field(ge=-0.5, le=0.5)] = 0.0
    """Turn about the optical axis."""
    flip: tuple[Flag, Flag] = (False, False)
    """Whether the rows, and the columns, run backwards."""


class PanelTruth(Placed):
    lit_px: tuple[Side, Side] | None = None
    """Size of the lit window around the axis. By default, all that can reach a fibre, else the panel."""
    latency_s: Delay = 0.0
    """Delay from a command to the first change."""


class SlmTruth(PanelTruth):
    gamma: Annotated[Number, Field(ge=0.01, le=100)] = 1.0
    """Exponent of the response: phase = stroke × (code / 2^bits)^gamma."""
    stroke_rad: Annotated[Phase, Field(ge=1e-6, le=100)] = 2 * math.pi
    """Phase range of the codes."""
    phase_rad: tuple[Phase, ...] | None = None
    """The phase of every code, in place of `gamma` and `stroke_rad`."""
    stroke_wavelength_m: Wavelength | None = None
    """Wavelength at which that response holds; it scales as 1/wavelength. By default, the bench's."""
    crosstalk_px: Annotated[NonNegative, Field(le=8)] = 0.0
    """Standard deviation of the blur of the phase between pixels."""
    unmodulated: Fraction = 0.0
    """Share of the reflected power that the crystal leaves unchanged."""
    backplane_waves: Waves = 0.0
    """Curvature of the backplane, from its centre to the middle of its shorter side."""
    flatness_rad: Annotated[Phase, Field(ge=0)] = 0.0
    """Smooth random aberration over the lit window, rms."""
    flatness: File | None = None
    """A vendor's 8-bit flatness correction; the panel has the aberration that it would cancel."""
    flatness_key: str | None = None
    """Which array of that file, if it holds several."""
    flicker_rad: Annotated[Angle, Field(ge=0)] = 0.0
    """Peak-to-peak ripple at a phase of π. It grows with the phase."""
    flicker_hz: Annotated[Number, Field(ge=1e-3, le=1e6)] = 120.0
    """Frequency of that ripple."""
    settle_s: Delay = 0.0
    """Time for the crystal to come within 1% of a step, after the latency."""


class DmdTruth(PanelTruth):
    contrast: Annotated[Number, Field(ge=1, le=1e12)] | None = None
    """Power from a mirror that is on, over one that is off."""


class CameraTruth(Placed):
    gain_dn_per_e: Annotated[Number, Field(ge=1e-9, le=1e6)] | None = None
    """Counts per electron. By default a full well gives the top count."""
    read_noise_e: Annotated[Electrons, Field(le=1e6)] | None = None
    """Temporal dark noise, rms. By default, the spec's."""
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
    left_aligned: Flag = False
    """Deliver the bits at the top of each 16-bit word, as some SDKs do."""
    queue_frames: Annotated[Count, Field(le=10**9)] = 1024
    """Frames that can wait to be read. Later ones are dropped."""
    samples_per_pixel: Annotated[Count, Field(le=8)] | None = None
    """The fewest field samples along a side of a binned pixel. By default, one for each sensor pixel."""


class PhotodiodeTruth(Settings):
    bandwidth_hz: Annotated[Number, Field(ge=25, le=1e11)] | None = None
    """The amplifier's real bandwidth. By default, the spec's."""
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
