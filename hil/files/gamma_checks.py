"""What an SLM's response can physically be. A table that breaks these rules was misread or mismeasured."""

import numpy as np
from numpy.typing import NDArray

from hil_devices.errors import InputError

# Panels are sold with 2π to 4.5π. Far from the design wavelength that shrinks, or nearly doubles.
MIN_STROKE_PI, MAX_STROKE_PI = 0.25, 8.0
MAX_RETREAT_RAD = np.pi / 4
"""How far a measured phase may go backwards, beyond what its noise explains."""
MAX_NOISE_RAD = 0.3
MAX_SLOPE_RAD = 0.25 * np.pi
"""For each 256th of the codes: three times the steepest in the public sweeps."""


def check_response(greys: NDArray, phase_rad: NDArray, codes: int) -> None:
    """Refuse a phase that does not run steadily one way, through a stroke that a panel can have."""
    stroke_pi = np.ptp(phase_rad) / np.pi
    if not MIN_STROKE_PI <= stroke_pi <= MAX_STROKE_PI:
        raise InputError(
            f"the phase spans {stroke_pi * np.pi:.3g} rad ({stroke_pi:.3g}π), "
            f"but an SLM's stroke is between {MIN_STROKE_PI:g}π and {MAX_STROKE_PI:g}π: "
            "check the unit and the values"
        )
    rising = phase_rad if phase_rad[-1] >= phase_rad[0] else -phase_rad
    retreat = np.maximum.accumulate(rising) - rising
    slack = 5 * _noise_rad(phase_rad)
    if retreat.max() > min(MAX_RETREAT_RAD + slack, np.ptp(phase_rad) / 2):  # noise alone is no stroke
        raise InputError(
            f"the phase has turned back by {retreat.max():.2g} rad at grey {greys[retreat.argmax()]:g}, "
            "but an SLM's phase only rises or only falls"
        )
    slopes = (np.diff(rising) - slack) / np.maximum(1, np.diff(greys) * 256 / codes)
    if slopes.max() > MAX_SLOPE_RAD:
        step = slopes.argmax()
        raise InputError(
            f"the phase jumps by {np.diff(rising)[step]:.2g} rad between greys {greys[step]:g} and "
            f"{greys[step + 1]:g}, which is steeper than a liquid crystal's response"
        )


def _noise_rad(phase_rad: NDArray) -> float:
    """The deviation of the readings, by a median, so that a few wrong ones do not excuse themselves."""
    if len(phase_rad) < 16:  # too few to tell noise from the curve's own bends
        return 0.0
    median_per_deviation = 0.6745 * np.sqrt(6)  # for second differences of normal noise
    return min(float(np.median(np.abs(np.diff(phase_rad, 2))) / median_per_deviation), MAX_NOISE_RAD)
