"""Off-axis holography. Frequencies are in cycles per pixel, along the rows and then the columns.

A tilted reference beam puts fringes on the object's field. In the hologram's spectrum that moves the field
into two sidebands, at plus and minus the fringes' frequency (the carrier). Cutting one out and shifting it
back to zero gives the complex field: the Fourier-transform method of fringe analysis.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from hil_models.matrix.transmission import Complex

_EDGE_LEVEL = 0.15  # of a sideband's typical power
_MIN_CARRIER = 0.05  # lower frequencies hold the beams' own envelopes
_SPREAD_BINS = 4  # a field of finite size spreads this far past its NA
_CLIP_LEVEL = 0.25  # of a sideband's typical power; low enough to flatten the sideband into a plain disc


def find_carrier(holograms: NDArray, bandwidth: float = 0.0) -> tuple[float, float]:
    """The middle of one of the two sidebands of holograms [frame, row, column], to about a frequency bin.

    Args:
        bandwidth: The highest frequency in the object's field; 0 if the sideband is a sharp peak.
    """
    shape = holograms.shape[1:]
    power = (np.abs(fft.fft2(holograms)) ** 2).mean(axis=0)
    rows, columns = np.meshgrid(*(fft.fftfreq(side) for side in shape), indexing="ij")
    radius = np.hypot(rows, columns)
    power[radius < max(2 * bandwidth, _MIN_CARRIER)] = 0  # the object's own intensity lies there
    # The power within a disc of the sideband's size around every frequency, as one convolution.
    in_disc = fft.ifft2(fft.fft2(power) * fft.fft2(radius <= bandwidth)).real
    best = np.unravel_index(in_disc.argmax(), shape)
    return float(rows[best]), float(columns[best])


def find_bandwidth(fringes: NDArray) -> float:
    """The radius of the two sidebands of holograms [frame, row, column] less each beam's own intensity."""
    power = (np.abs(fft.fft2(fringes)) ** 2).mean(axis=0).ravel()
    typical = np.quantile(power, 0.5, weights=power, method="inverted_cdf")
    # Two discs of radius r cover the share 2πr² of the spectrum.
    return float(np.sqrt(np.mean(power > _EDGE_LEVEL * typical) / (2 * np.pi)))


class Sideband:
    """The Fourier coefficients round a carrier: all that a hologram says about the field."""

    def __init__(self, shape: tuple[int, int], carrier: tuple[float, float], bandwidth: float) -> None:
        self._shape = shape
        reach = bandwidth + _SPREAD_BINS / min(shape)
        self._bins = [
            round(centre * side) + np.arange(-int(reach * side), int(reach * side) + 1)
            for centre, side in zip(carrier, shape, strict=True)
        ]
        rows, columns = (
            bins / side - centre for bins, side, centre in zip(self._bins, shape, carrier, strict=True)
        )
        self._disc = np.hypot(rows[:, None], columns) <= reach
        self._flat = np.add.outer(self._bins[0] % shape[0] * shape[1], self._bins[1] % shape[1])[self._disc]

    def coefficients(self, holograms: NDArray) -> Complex:
        """[frame, coefficient]"""
        return fft.fft2(holograms.astype(np.float32, copy=False)).reshape(len(holograms), -1)[:, self._flat]

    def centre(self, power: NDArray) -> tuple[float, float]:
        """The carrier, to a small part of a bin, from the mean power in each coefficient of many speckles.

        The sideband's rim is a circle centred on the carrier, but the power inside it may be lopsided. So
        the power is clipped flat before its centre of mass is taken.
        """
        weights = np.zeros(self._disc.shape)
        weights[self._disc] = np.minimum(power, _CLIP_LEVEL * np.median(power[power > power.mean() / 2]))
        middle = ndimage.center_of_mass(weights**2)
        row, column = (
            (bins[0] + at) / side for bins, at, side in zip(self._bins, middle, self._shape, strict=True)
        )
        return row, column

    def fields(
        self, coefficients: NDArray, carrier: tuple[float, float], where: NDArray[np.bool_]
    ) -> Complex:
        """The object's field times the reference's amplitude [field, pixel], at the pixels in `where`."""
        waves = [
            np.exp(2j * np.pi * np.outer(np.flatnonzero(used), bins / side - centre)).astype(np.complex64)
            / side
            for used, bins, side, centre in zip(
                (where.any(axis=1), where.any(axis=0)), self._bins, self._shape, carrier, strict=True
            )
        ]
        spectra = np.zeros((len(coefficients), *self._disc.shape), np.complex64)
        spectra[:, self._disc] = coefficients
        return (waves[0] @ spectra @ waves[1].T)[:, where[np.ix_(where.any(axis=1), where.any(axis=0))]]


def drift_phase(anchors: NDArray, anchor_times_s: NDArray, first: NDArray, times_s: NDArray) -> NDArray:
    """How far the reference's phase has drifted at `times_s`, in radians.

    One pattern is shown again and again during a measurement. `first` [coefficient] is its first sideband and
    `anchors` [anchor, coefficient] are its repeats, so their phase against `first` is the drift.
    """
    return np.interp(times_s, anchor_times_s, np.unwrap(np.angle(anchors @ first.conj())))
