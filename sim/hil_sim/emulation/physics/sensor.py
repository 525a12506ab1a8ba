"""The EMVA 1288 camera: photons to electrons to counts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hil_devices.contracts import Region
from hil_devices.kinds.camera import CameraSpec
from hil_sim.emulation.truth import CameraTruth
from hil_sim.noise import keyed_rng, standard_normal

Image = NDArray[np.float32]

_SMOOTH_VARIANCE = 40.0  # in electrons²; from here up, a skewed normal draw stands in for a Poisson one


def draw_electrons(mean: Image, read_noise_e: float, rng: np.random.Generator) -> Image:
    """Poisson counts plus Gaussian read noise.

    Once read noise hides the steps between electrons and the variance is large, one skewed normal draw
    (Cornish-Fisher) has the same mean, variance and tails at a tenth of the cost. Other pixels are exact.
    """
    normal = standard_normal(rng, mean.shape)
    if read_noise_e < 1:
        return rng.poisson(mean).astype(np.float32) + np.float32(read_noise_e) * normal
    variance = mean + np.float32(read_noise_e**2)
    skew = mean / variance
    skew *= np.float32(1 / 6)
    # mean + √variance·normal + skew·(normal² - 1), without temporaries
    electrons = skew * normal
    electrons += np.sqrt(variance)
    electrons *= normal
    electrons -= skew
    electrons += mean
    if read_noise_e**2 < _SMOOTH_VARIANCE:
        faint = variance < _SMOOTH_VARIANCE
        electrons[faint] = rng.poisson(mean[faint]) + read_noise_e * normal[faint]
    return electrons


def digitise(electrons: Image, gain_dn_per_e: float, black_dn: float, bits: int) -> NDArray[np.uint16]:
    """The converter. Halves round up."""
    counts = electrons * np.float32(gain_dn_per_e) + np.float32(black_dn + 0.5)
    return counts.clip(0, 2**bits - 1, out=counts).astype(np.uint16)


@dataclass(frozen=True)
class Sensor:
    """One window of a sensor, with its fixed patterns."""

    spec: CameraSpec
    truth: CameraTruth
    binning: int
    efficiency: Image
    dark_offset_e: Image
    dark_current_e_per_s: Image

    @classmethod
    def window(
        cls, spec: CameraSpec, truth: CameraTruth, region: Region, binning: int, seed: int, name: str
    ) -> "Sensor":
        rows, columns = Region(*(binning * value for value in region)).slices
        draws = np.empty((3, region.height * binning, region.width * binning), np.float32)
        # Each sensor row has its own generator, so that a pixel has the same flaws in any window.
        for row in range(rows.start, rows.stop):
            rng = keyed_rng(seed, f"{name} pixels", row)
            draws[:2, row - rows.start] = standard_normal(rng, (2, spec.shape[1]))[:, columns]
            draws[2, row - rows.start] = rng.random(spec.shape[1], np.float32)[columns] < truth.hot_pixels
        gain, offset, hot = draws.reshape(3, region.height, binning, region.width, binning).sum(axis=(2, 4))
        return cls(
            spec,
            truth,
            binning,
            spec.quantum_efficiency * (1 + truth.gain_nonuniformity * gain / binning**2).clip(0),
            truth.dark_nonuniformity_e * offset,
            truth.dark_current_e_per_s * binning**2 + truth.hot_current_e_per_s * hot,
        )

    def expose(self, photons: Image, exposure_s: float, rng: np.random.Generator) -> NDArray[np.uint16]:
        """Counts [row, column], from the mean number of `photons` on each pixel during the exposure."""
        spec, truth = self.spec, self.truth
        mean = photons * self.efficiency + self.dark_current_e_per_s * np.float32(exposure_s)
        well_e = spec.well_e * self.binning**2
        # NumPy refuses a huge Poisson mean. A pixel this far past its well saturates whatever is drawn.
        np.minimum(mean, 2 * well_e + 100, out=mean)
        noise_e = spec.read_noise_e * self.binning
        if truth.shot_noise:
            electrons = draw_electrons(mean, noise_e, rng)
        else:
            electrons = mean + np.float32(noise_e) * standard_normal(rng, mean.shape)
        electrons += self.dark_offset_e
        gain = truth.gain_dn_per_e or (2**spec.bits - 1 - truth.black_dn) / spec.well_e
        return digitise(np.minimum(electrons, well_e, out=electrons), gain, truth.black_dn, spec.bits)
