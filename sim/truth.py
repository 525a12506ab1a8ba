"""What each emulated device really does: a bench file's `emulator` tables. Every default is ideal.

Only `sim` and tests may read these. Scenarios and calibrations have to measure them.
"""

import math
from typing import Annotated

from pydantic import Field

from devices.settings import Count, File, Flag, Fraction, NonNegative, Number, Positive, Settings, Side


class Placed(Settings):
    offset_px: tuple[Number, Number] = (0.0, 0.0)
    """Rows and columns from the device's centre to where the optical axis meets it."""
    rotation_rad: Annotated[Number, Field(ge=-0.5, le=0.5)] = 0.0
    """Turn about the optical axis."""
    flip: tuple[Flag, Flag] = (False, False)
    """Whether the rows, and the columns, run backwards."""


class PanelTruth(Placed):
    lit_px: tuple[Side, Side] | None = None
    """Size of the lit window around the axis. By default, all that can reach a fibre, else the panel."""
    latency_s: NonNegative = 0.0
    """Delay from a command to the first change."""


class SlmTruth(PanelTruth):
    gamma: Positive = 1.0
    """Exponent of the response: phase = stroke × (code / 2^bits)^gamma."""
    stroke_rad: Positive = 2 * math.pi
    """Phase range of the codes."""
    phase_rad: tuple[Number, ...] | None = None
    """The phase of every code, in place of `gamma` and `stroke_rad`."""
    stroke_wavelength_m: Positive | None = None
    """Wavelength at which that response holds; it scales as 1/wavelength. By default, the bench's."""
    crosstalk_px: Annotated[NonNegative, Field(le=8)] = 0.0
    """Standard deviation of the blur of the phase between pixels."""
    unmodulated: Fraction = 0.0
    """Share of the reflected power that the crystal leaves unchanged."""
    backplane_waves: Number = 0.0
    """Curvature of the backplane, from its centre to the middle of its shorter side."""
    flatness_rad: NonNegative = 0.0
    """Smooth random aberration over the lit window, rms."""
    flatness: File | None = None
    """A vendor's 8-bit flatness correction; the panel has the aberration that it would cancel."""
    flatness_key: str | None = None
    """Which array of that file, if it holds several."""
    flicker_rad: NonNegative = 0.0
    """Peak-to-peak ripple at a phase of π. It grows with the phase."""
    flicker_hz: Positive = 120.0
    """Frequency of that ripple."""
    settle_s: NonNegative = 0.0
    """Time for the crystal to come within 1% of a step, after the latency."""


class DmdTruth(PanelTruth):
    contrast: Annotated[Number, Field(ge=1)] | None = None
    """Power from a mirror that is on, over one that is off."""


class CameraTruth(Placed):
    gain_dn_per_e: Positive | None = None
    """Counts per electron. By default a full well gives the top count."""
    read_noise_e: NonNegative | None = None
    """Temporal dark noise, rms. By default, the spec's."""
    black_dn: NonNegative = 8.0
    """Counts without light."""
    shot_noise: Flag = True
    """Whether electrons arrive at random."""
    dark_current_e_per_s: NonNegative = 0.0
    """Electrons that a pixel gathers without light."""
    gain_nonuniformity: Annotated[Fraction, Field(le=0.2)] = 0.0
    """Fixed spread of the pixels' responses (PRNU), rms."""
    dark_nonuniformity_e: NonNegative = 0.0
    """Fixed spread of the pixels' dark levels (DSNU), rms."""
    hot_pixels: Fraction = 0.0
    """Share of the pixels that are hot."""
    hot_current_e_per_s: NonNegative = 2e5
    """Dark current of a hot pixel."""
    left_aligned: Flag = False
    """Deliver the bits at the top of each 16-bit word, as some SDKs do."""
    queue_frames: Count = 1024
    """Frames that can wait to be read. Later ones are dropped."""
    samples_per_pixel: Annotated[Count, Field(le=8)] | None = None
    """Field samples along a side of a binned pixel. By default, one for each sensor pixel."""


class LaserTruth(Settings):
    warm_up_s: NonNegative = 0.0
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
    dark_w: Number = 0.0
    """Reading without light, until the meter is zeroed."""
    noise_w: NonNegative = 0.0
    """Noise of one sample, rms."""


class ShutterTruth(Settings):
    leak: Fraction = 0.0
    """Share of the power that passes when closed."""


Truth = SlmTruth | DmdTruth | CameraTruth | LaserTruth | MeterTruth | ShutterTruth
