"""Finding a hologram's sideband, whether it is a microscope's sharp peak or a disc of speckle."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

_MOST_FRAMES = 32
_SMOOTHING_BINS = 1.5
_LEAST_RISE = 4  # in power, from the trough round the centre; noise and speckle rise less
_LEAST_SHARE = 1e-9  # of the centre's power; below it lie only rounding errors
_EDGE_LEVEL = 0.1  # of the sideband's typical power


class Found(NamedTuple):
    carrier: tuple[float, float]
    """The middle of one of the two sidebands, in cycles a pixel along the rows and the columns."""
    radius: float


def distances(shape: tuple[int, ...], centre: tuple[float, float]) -> NDArray[np.float64]:
    """From `centre` to each frequency of an FFT, the short way round."""
    rows, columns = (wrapped(fft.fftfreq(side) - at) for side, at in zip(shape, centre, strict=True))
    return np.hypot(rows[:, None], columns)


def wrapped(frequencies: NDArray) -> NDArray:
    """Pixels cannot tell frequencies apart that differ by a whole cycle."""
    return (frequencies + 0.5) % 1 - 0.5


def find_sideband(holograms: NDArray) -> Found | None:
    """None if holograms [frame, row, column] have no fringes that stand clear of the spectrum's centre."""
    power = _smooth_power(holograms[:: -(-len(holograms) // _MOST_FRAMES)])
    rings = np.rint(distances(power.shape, (0, 0)) * min(power.shape)).astype(np.intp)
    # The beams' own intensities fall away from the centre, so a sideband is where the power rises again.
    highest = np.zeros(rings.max() + 1)
    np.maximum.at(highest, rings, power)
    rises = highest > np.maximum(_LEAST_RISE * np.minimum.accumulate(highest), _LEAST_SHARE * highest[0])
    if not rises.any():
        return None
    ring = int((highest * rises).argmax())
    power[rings <= highest[:ring].argmin()] = 0
    row, column = np.unravel_index((power * (rings == ring)).argmax(), power.shape)
    return _outline(power, np.array([row, column]))


def _smooth_power(holograms: NDArray) -> NDArray[np.float64]:
    # A taper keeps the frame's edges from drawing a cross through the spectrum.
    taper = np.outer(*(np.hanning(side) for side in holograms.shape[1:]))
    power = np.zeros(taper.shape)
    for frame in holograms:
        power += np.abs(fft.fft2(frame * taper)) ** 2
    return ndimage.gaussian_filter(power, _SMOOTHING_BINS, mode="wrap")


def _outline(power: NDArray[np.float64], peak: NDArray[np.intp]) -> Found:
    """The middle and the radius of the patch round `peak`."""
    shape = np.array(power.shape)
    power = np.roll(power, tuple(shape // 2 - peak), (0, 1))  # a sideband may cross the spectrum's edge
    edge = _EDGE_LEVEL * np.quantile(power.ravel(), 0.5, weights=power.ravel(), method="inverted_cdf")
    patches, _ = ndimage.label(power > edge)
    patch = ndimage.binary_fill_holes(patches == patches[tuple(shape // 2)])
    # The power in a disc of speckle is lopsided, but its rim is not, so the power is clipped flat.
    middle = np.array(ndimage.center_of_mass(np.clip(power - edge, 0, edge) * patch))
    row, column = wrapped((middle - shape // 2 + peak) / shape)
    return Found((float(row), float(column)), float(np.sqrt(patch.mean() / np.pi)))
