"""A camera's gain and noise, measured with the bench's own light."""

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.patterns import Step
from hil.calibrate.exposure import auto_expose
from hil_devices.contracts import Frames
from hil_models.calibration.photon_transfer import (
    ExposurePoint,
    PhotonTransfer,
    fit_photon_transfer,
    pair_statistics,
)

_SHARES = (0.05, 0.3, 0.45, 0.6, 1.0)  # the exposures, as shares of the longest
_LIT_FRAMES = 96
_DARK_FRAMES = 16


def measure_sensor(bench: Bench, steady: Step) -> PhotonTransfer:
    """The photon-transfer method: the variance against the mean, over a range of exposures.

    The light may be uneven, but `steady` must not flicker.
    """
    camera, steps = bench.camera, []
    with bench.keeping_view():
        full_s = auto_expose(bench, [steady], fill=0.6)
        for share in _SHARES:
            bench.set_view(exposure_s=max(share * full_s, camera.spec.exposure_range_s[0]))
            bench.lighting.darken()
            darks = Frames.join(bench.acquirer.blocks([()] * _DARK_FRAMES, camera.name)).pixels
            signals = bench.measure([steady] * _LIT_FRAMES)
            totals = signals.sum(axis=(1, 2), keepdims=True, dtype=float)
            lit = signals * (totals.mean() / totals) + bench.dark()  # without the laser's noise
            steps.append(ExposurePoint(*_mean_statistics(lit), *_mean_statistics(darks)))
    return fit_photon_transfer(steps)


def _mean_statistics(frames: NDArray) -> tuple[float, float]:
    mean, variance = np.mean(list(map(pair_statistics, frames[::2], frames[1::2])), axis=0)
    return mean, variance
