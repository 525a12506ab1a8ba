"""The best focus that a medium allows, from measurements of the light that leaves it.

If the fields that can leave are spanned by orthonormal modes ψ, no focus at a pixel r holds more than the
share Σ|ψ(r)|² of the power there (by the Cauchy–Schwarz inequality). For light of bandwidth B cycles a pixel
that is πB², the peak of an Airy spot.

There are two estimates of that share, and each errs only on the low side, so the larger one is the better.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special

from hil_models.matrix.transmission import Complex

_NOISE_EDGE = (0.02, 0.2)  # the span of relative singular values in which modes may give way to noise
_REACH = 0.8  # of the core's radius; nearer the edge, the edge itself shapes the grains
_RINGS = 6
_LONGEST_LAG = 0.65  # over the bandwidth: just past the Airy pattern's first zero, at 0.61
_SAMPLED_BANDWIDTH = 0.16  # cycles between the pixels used; finer sampling adds time and no knowledge
_MIN_LAG = 2.3  # in samples; reaches four different distances: 1, √2, 2 and √5


def share_from_matrix(matrix: Complex, rows: NDArray[np.intp]) -> tuple[NDArray[np.float64], int]:
    """Σ|ψ|² at some rows of a matrix [output, input], and the number of modes ψ that its columns span.

    It is exact however unevenly the modes are transmitted, but misses those that no input excites.
    """
    powers, inputs = linalg.eigh(matrix.conj().T @ matrix)
    values, inputs = np.sqrt(powers[::-1].clip(powers[-1] * 1e-12)), inputs[:, ::-1]
    # The modes end at the steepest fall from one singular value to the next within `_NOISE_EDGE`.
    relative = np.append(values / values[0], _NOISE_EDGE[0])
    may_end = (relative[:-1] > _NOISE_EDGE[0]) & (relative[1:] < _NOISE_EDGE[1])
    modes = int(np.argmax(relative[:-1] / relative[1:] * may_end)) + 1
    return (np.abs(matrix[rows] @ inputs[:, :modes] / values[:modes]) ** 2).sum(axis=1, dtype=float), modes


def share_from_speckle(
    frames: NDArray, centre: tuple[float, float], radius_px: float, bandwidth: float, points: NDArray
) -> NDArray[np.float64]:
    """πB² at `points` [point, (row, column)], from the size of the grains in frames [frame, row, column].

    Intensities a distance d apart correlate as (2 J₁(x) / x)², with x = 2πBd (Goodman's speckle statistics).
    B² is fitted as linear in the squared radius, which holds for a step and for a parabolic core.
    It needs no matrix, but modes that are lit more weakly than the others make the grains too wide.

    Args:
        bandwidth: A rough value of B, which chooses the distances and starts the fit.
    """
    lags_px, radii_squared, correlations = _ring_correlations(frames, centre, radius_px, bandwidth)

    def misfit(unknowns: NDArray) -> NDArray:
        middle, slope, height, height_slope, floor = unknowns
        x = 2 * np.pi * bandwidth * np.sqrt(np.abs(middle + slope * radii_squared) + 1e-9) * lags_px
        # Noise lowers every correlation, and changes in the total power raise them all.
        return (height + height_slope * radii_squared) * (2 * special.j1(x) / x) ** 2 + floor - correlations

    middle, slope, *_ = optimize.least_squares(misfit, [1.0, 0.0, 1.0, 0.0, 0.0], max_nfev=100).x
    return np.pi * bandwidth**2 * (middle + slope * ((points - centre) ** 2).sum(axis=1) / radius_px**2)


def binned_share(shares: NDArray[np.float64], binning: int) -> NDArray[np.float64]:
    """A binned pixel sums several of the sensor's, which lie off the Airy spot's very peak."""
    offsets = (np.arange(binning) - (binning - 1) / 2) / binning
    x = 2 * np.pi * np.outer(np.sqrt(shares / np.pi), np.hypot.outer(offsets, offsets)) + 1e-9
    return shares * ((2 * special.j1(x) / x) ** 2).mean(axis=1)


def _ring_correlations(
    frames: NDArray, centre: tuple[float, float], radius_px: float, bandwidth: float
) -> NDArray[np.float64]:
    """Rows of distance, squared radius over the core's, and the mean correlation of such pairs of pixels."""
    step = max(1, int(_SAMPLED_BANDWIDTH / bandwidth))
    series = np.moveaxis(frames[:, ::step, ::step], 0, -1).astype(np.float32, order="C")
    series -= series.mean(axis=-1, keepdims=True)
    series /= np.linalg.norm(series, axis=-1, keepdims=True) + 1e-9
    longest = max(_LONGEST_LAG / bandwidth / step, _MIN_LAG)
    rows, columns = np.mgrid[: series.shape[0], : series.shape[1]]
    found = []
    for down, across in np.ndindex(int(longest) + 1, 2 * int(longest) + 1):
        across -= int(longest)
        # Half of the offsets are enough: the opposite ones give the same pairs.
        if (down, across) <= (0, 0) or np.hypot(down, across) > longest:
            continue
        midpoints = np.hypot((rows + down / 2) * step - centre[0], (columns + across / 2) * step - centre[1])
        in_frame = (rows + down < len(rows)) & (columns + across >= 0) & (columns + across < rows.shape[1])
        pairs = in_frame & (midpoints < _REACH * radius_px)
        row, column, squared = rows[pairs], columns[pairs], (midpoints[pairs] / radius_px) ** 2
        correlation = np.einsum("ij,ij->i", series[row, column], series[row + down, column + across])
        ring = (squared / _REACH**2 * _RINGS).astype(int)
        found += [
            (step * np.hypot(down, across), squared[ring == each].mean(), correlation[ring == each].mean())
            for each in np.unique(ring)
        ]
    return np.array(found, float).T
