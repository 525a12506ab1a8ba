"""An SLM's phase response, from speckle alone.

With part of the panel at one code and the rest fixed, every pixel reads a + b cos φ + c sin φ. So the frames
lie on an ellipse, and the angle round it is the phase. Unmodulated light only moves the ellipse.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import nnls

from hil_devices.errors import BenchError

_MIN_CONTRAST = 4  # the variance along the ellipse's short axis, over that of the strongest noise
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
        raise BenchError(
            "the frames do not follow its codes as a phase would; check the light's polarisation"
        )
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
