"""An SLM's phase response, from speckle alone.

With part of the panel at one code and the rest fixed, every pixel reads a + b cos φ + c sin φ. So the frames
lie on an ellipse, and the angle round it is the phase. Unmodulated light only moves the ellipse.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import BSpline, make_smoothing_spline
from scipy.optimize import nnls

_MIN_CONTRAST = 4  # the variance along the ellipse's short axis, over that of the strongest noise
_NOT_A_PHASE = "the frames do not follow its codes as a phase would; check the light's polarisation"
_KNOTS = 14  # of the spline through pairs of codes
_STIFFNESS = 0.05  # of that spline, which settles what the pairs leave open
_MOST_PAIR_ERROR_RAD = 0.6
_MAX_SCATTER_RATIO = 12  # of the noisiest code to the quietest, so that no code dominates the smoothing


def fit_gamma(
    codes: NDArray, frames: NDArray, levels: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The smoothed phase of each of `levels` codes, and the raw phase at each of the rising `codes`.

    Intensity cannot tell the sign of a phase; it is taken to grow with the code.

    `frames` is [code, ...], and phases are in radians. Principal component analysis finds the plane of the
    ellipse, and a least-squares conic finds its shape.
    """
    centred = frames.reshape(len(frames), -1).astype(np.float64)
    centred -= centred.mean(axis=0)
    strengths, components = np.linalg.eigh(centred @ centred.T)
    points = components[:, -2:] * np.sqrt(len(frames))
    x, y = points.T
    xx, xy, yy, *linear = np.linalg.lstsq(
        np.stack([x * x, x * y, y * y, x, y], 1), np.ones(len(x)), rcond=None
    )[0]
    form = np.array([[xx, xy / 2], [xy / 2, yy]])
    # Refuse a conic that is not an ellipse, or an ellipse too thin to stand out from the noise.
    if np.linalg.eigvalsh(form).min() <= 0 or strengths[-2] < _MIN_CONTRAST * strengths[-3]:
        raise ValueError(_NOT_A_PHASE)
    # Centre the ellipse and stretch it into a circle, on which the angle is the phase.
    circle = (points + np.linalg.solve(form, linear) / 2) @ np.linalg.cholesky(form)
    raw = np.unwrap(np.arctan2(circle[:, 1], circle[:, 0]))
    raw *= np.sign(raw[-1] - raw[0])
    # Flicker makes the high codes noisier, so the scatter is fitted as a line in the phase.
    travel = np.stack([np.ones_like(raw), np.abs(raw - raw[0])], axis=1)
    scatter = travel @ nnls(travel[1:-1], np.abs(np.diff(raw, 2)))[0]
    weights = np.maximum(scatter, max(scatter.max() / _MAX_SCATTER_RATIO, 1e-9)) ** -2.0
    smooth = make_smoothing_spline(codes / levels, raw, weights / weights.mean())(np.arange(levels) / levels)
    return (smooth - smooth[0]).round(6), raw - smooth[0]


def fields_of_frames(references: NDArray, known: NDArray, frames: NDArray) -> NDArray[np.complex128]:
    """The field m behind each of `frames`, which read |A m + B|², given `references` of `known` fields."""
    terms = np.stack([np.ones(len(known)), abs(known) ** 2, known.real, known.imag], axis=1)
    images = np.linalg.lstsq(terms, references.reshape(len(known), -1))[0]
    *_, real, imaginary = np.linalg.lstsq(images.T, frames.reshape(len(frames), -1).T)[0]
    return real + 1j * imaginary


def fit_gamma_to_pairs(pairs: NDArray, fields: NDArray, levels: int) -> tuple[NDArray[np.float64], NDArray]:
    """The phase of each code, and the raw phase of each pair, from `fields` of each pair's mean phase.

    `pairs` are [pair, 2] codes, in rising order.
    """
    raw, weights = np.unwrap(np.angle(fields)), np.abs(fields) / np.abs(fields).mean()
    knots = np.pad(np.linspace(0, levels - 1, _KNOTS), 3, "edge")
    basis = BSpline.design_matrix(np.arange(levels), knots, 3).toarray()
    design = basis[pairs].mean(axis=1)
    bends = (
        _STIFFNESS
        * np.diff(basis[np.linspace(0, levels - 1, 2 * _KNOTS).round().astype(int)], 3, axis=0)
        * _KNOTS
    )
    wanted = np.append(raw * weights, np.zeros(len(bends)))
    spline = np.linalg.lstsq(np.vstack([design * weights[:, None], bends]), wanted)[0]
    smooth = basis @ spline
    if np.std((design @ spline - raw) * weights) > _MOST_PAIR_ERROR_RAD or np.ptp(smooth) < 1:
        raise ValueError(_NOT_A_PHASE)
    return (smooth - smooth[0]).round(6), raw - smooth[0]
