"""An SLM's phase against grey, from the power that a binary grating diffracts.

With the grating's other stripes at the first grey, the first order carries sin²(φ/2) and the zero order
cos²(φ/2). One fringe pattern is fitted to the whole sweep, with a phase that rises smoothly from 0. A glitch
is then a few readings that the fit leaves out, and cannot add a turn.
"""

import re
from itertools import groupby

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.interpolate import BSpline
from scipy.optimize import OptimizeResult, least_squares

from hil_devices.errors import InputError

MIN_SAMPLES = 12

# Powers below are shares of the sweep's swing, from its lowest to its highest.
_MIN_NOISE = 0.002  # even a noiseless sweep is only this close to the model
_MAX_NOISE = 0.1
_ROUGH_NOISE = 0.05  # assumed at first, so that the fit can move far from its guess
_MAX_START = 0.15  # how far from an extreme the first readings may be
_STRAY = 0.05  # a reading this far from the fit, beyond the noise, is a glitch
_MAX_STRAY_SHARE = 0.15  # of the readings
_MAX_STUCK_SHARE = 0.05  # of the readings
_MIN_STROKE_RAD = 1.1 * np.pi  # the power must be seen to turn back
_MAX_STEP = 0.75  # from one reading to the next, glitches aside

_SPANS = 40  # of the spline that gives the logarithm of the phase's slope
_GUESSED_STROKES_RAD = np.pi * np.arange(1, 10.1, 0.25)
_GUESSES_FITTED = 4
_END_SPANS = (3, 5, 8)  # how many of the last spans each retry straightens
_MEDIAN_FOURTH_DIFFERENCE = 5.64  # its size for Gaussian noise of rms 1: 0.6745 × √70
# Priors: how far a usual panel departs from a plain one. The loss is robust, so clear evidence overrules
# them, such as the kink in a real panel's response.
_USUAL_BEND = 0.03  # second difference of the spline's coefficients
_USUAL_FLOOR_DRIFT = 0.002  # per radian of phase
_USUAL_SWING_DRIFT = 0.002  # per radian of phase


def phase_from_sweep(greys: NDArray, power: NDArray) -> NDArray[np.float64]:
    """The rising phase in radians at each of `greys`, from the `power` [grey] in either order."""
    if len(greys) < MIN_SAMPLES:
        raise InputError(f"a grating sweep needs at least {MIN_SAMPLES} greys")
    reach = len(power) // 32  # the median's window is wider than a glitch, and narrower than a fringe
    smooth = np.pad(np.median(sliding_window_view(power, 2 * reach + 1), axis=1), reach, mode="edge")
    low, swing = smooth.min(), np.ptp(smooth)
    if not swing:
        raise InputError("a grating sweep needs a power that changes")
    level, smooth = (power - low) / swing, (smooth - low) / swing
    noise = _noise(level)
    _check_readings_move(greys, power, level, noise)
    if noise > _MAX_NOISE:
        raise InputError(
            f"the sweep's noise is {noise:.0%} of its swing; up to {_MAX_NOISE:.0%} can be fitted"
        )
    if (steps := np.abs(np.diff(smooth))).max() > _MAX_STEP:
        at = steps.argmax()
        raise InputError(
            f"the power jumps by most of its swing between greys {greys[at]:g} and {greys[at + 1]:g}"
        )
    if smooth[0] > 0.5:  # the zero order is the first order upside down
        level, smooth = 1 - level, 1 - smooth
    if min(level[: reach + 1].min(), smooth[0]) > _MAX_START + noise:  # the median lifts a steep start
        raise InputError(
            "the sweep does not start at its lowest or highest power, so π cannot be placed: "
            "hold the grating's other stripes at grey 0"
        )
    fringes = _Fringes(greys, level)
    rough = [fringes.fit(guess, max(noise, _ROUGH_NOISE)) for guess in fringes.guesses(smooth)]
    best = fringes.fit(min(rough, key=lambda fit: fit.cost).x, noise)
    # The last fringe has too few readings to tell a turning point from a phase that stops rising, or a glitch
    # from a phase that speeds up. So the fit is tried again with a steady slope there.
    retries = [fringes.fit(fringes.steady_end(best.x, spans), noise) for spans in _END_SPANS]
    best = min([best, *retries], key=lambda fit: fit.cost)
    phase = fringes.phase(best.x)
    _check_fit(greys, phase, fringes.power(best.x) - level, noise)
    return phase


def _noise(level: NDArray) -> float:
    """The rms noise of the readings, from their fourth differences, which a smooth curve hardly has."""
    moving = level[np.flatnonzero(np.diff(level))]  # repeated readings would hide the noise of the others
    wiggles = np.abs(np.diff(moving if len(moving) >= MIN_SAMPLES else level, 4))
    return max(float(np.median(wiggles)) / _MEDIAN_FOURTH_DIFFERENCE, _MIN_NOISE)


class _Fringes:
    """level = floor + floor_drift·φ + exp(log_swing + swing_drift·φ)·sin²(φ/2)

    The drifts stand for crosstalk between pixels, which makes later fringes higher or lower. The parameters
    are those four, then the coefficients of a spline for log(dφ/dgrey), so the phase can only rise.
    """

    def __init__(self, greys: NDArray, level: NDArray) -> None:
        self.level = level
        place = (greys - greys[0]) / np.ptp(greys)
        self.widths = np.diff(place)
        knots = np.arange(-2, _SPANS + 3) / _SPANS
        self.basis = BSpline.design_matrix(place[:-1] + self.widths / 2, knots, 2).toarray()
        count = self.basis.shape[1]
        # Each row times the parameters is 0 for a plain panel, and about 1 for a usual one.
        self.prior = np.zeros((count, 4 + count))
        self.prior[0, 1], self.prior[1, 3] = 1 / _USUAL_FLOOR_DRIFT, 1 / _USUAL_SWING_DRIFT
        self.prior[2:, 4:] = np.diff(np.eye(count), 2, axis=0) / _USUAL_BEND

    def guesses(self, smooth: NDArray) -> list[NDArray]:
        """The most promising starting parameters for `fit`.

        The power travels one swing in every π of phase, so the distance that it has travelled gives the
        phase's shape. The total stroke is unknown, so many are tried.
        """
        path = np.abs(np.diff(smooth)) + 0.5 * self.widths  # the phase also moves where the power rests
        slope = (self.basis.T @ path + 1e-9) / (self.basis.T @ self.widths + 1e-9 / path.sum())
        shape = np.concatenate([np.zeros(4), np.log(slope)])
        log_scales = np.log(_GUESSED_STROKES_RAD / self.phase(shape)[-1])
        guesses = [np.concatenate([shape[:4], shape[4:] + log_scale]) for log_scale in log_scales]
        return sorted(guesses, key=lambda guess: np.abs(self.power(guess) - smooth).sum())[:_GUESSES_FITTED]

    def steady_end(self, x: NDArray, spans: int) -> NDArray:
        """`x`, with the slope that it has before its last `spans` kept to the end."""
        return np.pad(x[:-spans], (0, spans), mode="edge")

    def fit(self, start: NDArray, noise: float) -> OptimizeResult:
        return least_squares(
            lambda x: np.concatenate([(self.power(x) - self.level) / noise, self.prior @ x]),
            start,
            lambda x: np.vstack([self._derivatives(x) / noise, self.prior]),
            loss=_long_tailed,
            f_scale=2,
            ftol=1e-4,
            max_nfev=100,
        )

    def _steps(self, x: NDArray) -> NDArray:
        return np.exp(self.basis @ x[4:]) * self.widths

    def phase(self, x: NDArray) -> NDArray:
        return np.concatenate([[0], np.cumsum(self._steps(x))])

    def power(self, x: NDArray) -> NDArray:
        floor, floor_drift, log_swing, swing_drift = x[:4]
        phase = self.phase(x)
        return floor + floor_drift * phase + np.exp(log_swing + swing_drift * phase) * np.sin(phase / 2) ** 2

    def _derivatives(self, x: NDArray) -> NDArray:
        """Of `power`, as [reading, parameter]."""
        _, floor_drift, log_swing, swing_drift = x[:4]
        phase = self.phase(x)
        swing = np.exp(log_swing + swing_drift * phase)
        fringe = swing * np.sin(phase / 2) ** 2
        by_phase = floor_drift + swing_drift * fringe + swing * np.sin(phase) / 2
        phase_by_spline = np.pad(np.cumsum(self._steps(x)[:, None] * self.basis, axis=0), ((1, 0), (0, 0)))
        return np.column_stack(
            [np.ones_like(phase), phase, fringe, phase * fringe, by_phase[:, None] * phase_by_spline]
        )


def _long_tailed(squares: NDArray) -> NDArray:
    """Cauchy's loss, its slope and its curvature, as `least_squares` takes them.

    The curvature is given as 0. With the true one, SciPy's steps ignore every large residual.
    """
    return np.stack([np.log1p(squares), 1 / (1 + squares), np.zeros_like(squares)])


def _check_readings_move(greys: NDArray, power: NDArray, level: NDArray, noise: float) -> None:
    """Refuse a run of equal readings that is too abrupt to be a rounded turning point."""
    stop = 0
    for value, run in groupby(power):
        start, stop = stop, stop + len(list(run))
        reach = (stop - start + 1) // 2
        around = level[max(0, start - reach) : stop + reach]
        if stop - start < 3 or np.ptp(around) < _STRAY + 4 * noise:
            continue
        # Without noise, equal readings at the end may be a plateau in the panel's response.
        if stop == len(power) and (value == power.min() or noise > _MIN_NOISE):
            raise InputError(
                f"only greys {greys[0]:g} to {greys[start - 1]:g} were measured: "
                f"every later reading is {value:g}"
            )
        if value == power.max() and stop - start > _MAX_STUCK_SHARE * len(power):
            raise InputError(
                f"the detector is saturated from grey {greys[start]:g} to {greys[stop - 1]:g}: "
                f"every reading is {value:g}"
            )


def _check_fit(greys: NDArray, phase: NDArray, misfit: NDArray, noise: float) -> None:
    stray = np.abs(misfit) > _STRAY + 3 * noise
    if stray.mean() > _MAX_STRAY_SHARE:
        raise InputError(
            f"{stray.sum()} readings, between greys {greys[stray][0]:g} and {greys[stray][-1]:g}, "
            "do not follow a grating's fringes"
        )
    seen = phase[~stray][-1]
    # The phase must be well past π, and the power must have fallen from its peak by more than the noise.
    if seen < _MIN_STROKE_RAD or (seen < 2 * np.pi and np.cos(seen / 2) ** 2 < 3 * noise):
        raise InputError("the sweep's power does not pass a turning point, so π cannot be placed")
    # If the light changed suddenly, the smooth fit cuts across the jump. That leaves stray readings on one
    # side of the fit, directly followed by stray readings on the other.
    sides = "".join(np.where(stray, np.where(misfit > 0, "+", "-"), " "))
    if step := re.search(r"\+\+--|--\+\+", sides):
        before, after = greys[step.start() + 1 : step.start() + 3]
        raise InputError(f"the power steps suddenly between greys {before:g} and {after:g}")
