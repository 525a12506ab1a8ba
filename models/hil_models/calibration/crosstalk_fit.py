"""An SLM's crosstalk as free weights along each axis and a lean, from frames of fine stripes.

If a medium takes only the mean field m of the stripes, every pixel reads |A m + B|². That is linear in 1,
|m|² and the two parts of m. The right crosstalk is the one whose m explain the frames best in that way.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize

_REACH_PX = 4
_TILE_PX = 24  # every period of the stripes divides it
_DIFFERENCE = 1e-3  # a step for the slopes that single precision can bear
_FINEST_PX = 0.1  # noise alone gives a blur of up to this width, since no weight is negative
_START = 0.15  # the weight of each nearest neighbour
_WAYS = 6  # the frames' strongest principal components, which hold all that m can explain
_CENTRING = 1.0  # pulls the blur's centre to 0: a shift of the whole pattern does not show in these frames
_NARROWING = 0.12  # pulls the far weights to 0, since fine stripes say little about them


def fit_crosstalk(phases: NDArray, carrier: tuple[float, float], frames: NDArray) -> tuple[NDArray, float]:
    """Weights [axis, offset] and the lean, from a patch's phases [pattern, row, column] and `frames`."""
    if any(carrier):  # its wraps do not repeat with the stripes, so a taper stands in for an endless panel
        rows, columns = (
            np.hanning(side) * np.exp(-2j * np.pi * cycles * np.arange(side))
            for side, cycles in zip(phases.shape[1:], carrier, strict=True)
        )
    else:
        phases = phases[:, :_TILE_PX, :_TILE_PX]
        rows, columns = (np.ones(side) for side in phases.shape[1:])
    weights = (np.outer(rows, columns) / np.abs(rows).sum() / np.abs(columns).sum()).ravel()
    seen = frames.reshape(len(frames), -1).astype(float)
    seen -= seen.mean(axis=0)
    powers, ways = np.linalg.eigh(seen @ seen.T)
    seen = ways[:, -_WAYS:] * np.sqrt(powers[-_WAYS:].clip(0) / powers.sum())
    offsets = np.arange(-_REACH_PX, _REACH_PX + 1)

    def taps_of(sides: NDArray) -> NDArray:
        sides = sides.reshape(2, -1)
        return np.insert(sides, _REACH_PX, 1 - sides.sum(axis=1), axis=1)

    steps = sum(abs(phases - np.roll(phases, shift, axis)) for shift in (1, -1) for axis in (1, 2)) / 2

    def misfit(unknowns: NDArray) -> NDArray:
        taps, blurred = taps_of(unknowns[:-1]), (phases + unknowns[-1] * steps).astype(np.float32)
        for axis in (0, 1):
            blurred = ndimage.correlate1d(blurred, taps[axis], axis + 1, mode="wrap")
        blurred = blurred.reshape(len(phases), -1)
        m = np.cos(blurred) @ weights + 1j * (np.sin(blurred) @ weights)
        terms = np.stack([np.ones(len(m)), abs(m) ** 2, m.real, m.imag], axis=1)
        left = seen - terms @ np.linalg.lstsq(terms, seen)[0]
        return np.concatenate(
            [left.ravel(), _CENTRING * taps @ offsets, _NARROWING * (taps * offsets**2).ravel()]
        )

    start = np.tile(_START * 0.25 ** (np.abs(offsets[offsets != 0]) - 1.0), 2)
    found = optimize.least_squares(
        misfit,
        np.append(start, 0.0),
        lambda unknowns: optimize.approx_fprime(unknowns, misfit, _DIFFERENCE),
        bounds=([0] * len(start) + [-1], [0.5] * len(start) + [1]),
        max_nfev=15,
        ftol=1e-3,
    )
    if rms_width(taps_of(found.x[:-1])) < _FINEST_PX:
        return taps_of(np.zeros_like(start)), 0.0
    return taps_of(found.x[:-1]), float(found.x[-1])


def rms_width(taps: NDArray) -> float:
    """The blur's standard deviation in pixels, over both axes."""
    offsets = np.arange(taps.shape[1]) - taps.shape[1] // 2
    return float(np.sqrt(np.mean(taps @ offsets**2 - (taps @ offsets) ** 2).clip(0)))
