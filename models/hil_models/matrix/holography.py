"""Off-axis holography. Frequencies are in cycles per pixel, along the rows and then the columns."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from hil_models.matrix.transmission import Complex

_EDGE_LEVEL = 0.15  # of a sideband's typical power


def find_carrier(holograms: NDArray, bandwidth: float = 0.0) -> tuple[float, float]:
    """The middle of one of the two sidebands of holograms [frame, row, column], to about a frequency bin.

    Args:
        bandwidth: The highest frequency in the object's field; 0 if the sideband is a sharp peak.
    """
    shape = holograms.shape[1:]
    power = (np.abs(fft.fft2(holograms)) ** 2).mean(axis=0)
    rows, columns = np.meshgrid(*(fft.fftfreq(side) for side in shape), indexing="ij")
    radius = np.hypot(rows, columns)
    power[radius < max(2 * bandwidth, 0.05)] = 0  # the object's own intensity lies there
    in_disc = fft.ifft2(fft.fft2(power) * fft.fft2(radius <= bandwidth)).real
    best = np.unravel_index(in_disc.argmax(), shape)
    return float(rows[best]), float(columns[best])


def find_bandwidth(fringes: NDArray) -> float:
    """The radius of the two sidebands of holograms [frame, row, column] less each beam's own intensity."""
    power = (np.abs(fft.fft2(fringes)) ** 2).mean(axis=0).ravel()
    typical = np.quantile(power, 0.5, weights=power, method="inverted_cdf")
    return float(np.sqrt(np.mean(power > _EDGE_LEVEL * typical) / (2 * np.pi)))


class Sideband:
    """The Fourier coefficients round a carrier: all that a hologram says about the field."""

    def __init__(self, shape: tuple[int, int], carrier: tuple[float, float], bandwidth: float) -> None:
        self._shape = shape
        reach = bandwidth + 4 / min(shape)  # a field of finite size spreads a little past its NA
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

        The NA's rim is round about the carrier whatever the light within, so the power is clipped first.
        """
        weights = np.zeros(self._disc.shape)
        weights[self._disc] = np.minimum(power, 0.25 * np.median(power[power > power.mean() / 2]))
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
    """The reference's phase at `times_s`, from repeats [anchor, coefficient] of the frame `first`."""
    return np.interp(times_s, anchor_times_s, np.unwrap(np.angle(anchors @ first.conj())))
