"""The matrices that carry one axis of a field between two rows of samples, in float64.

An element is the overlap of a propagated source sample with a target sample. Samples are orthonormal (flat
pixels or sinc functions), so light that the target cannot hold is lost: it never aliases, and none is gained.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import erfc, roots_legendre

from hil_sim.optics.grid import Grid
from hil_sim.optics.rays import Rays
from hil_sim.optics.sizes import check_elements, check_waves
from hil_sim.workers import one_torch_thread

PIXEL_ORDERS = 4
"""Diffraction orders kept between two pixelated planes that are almost in contact."""
TAIL = 16
"""Samples over which a sinc function is followed beyond the edge of its grid."""
SLOW_CHIRP = 0.02
"""Below this Fresnel number of one sample, the sample sees the kernel as a plane wave."""


_FADE_ZONES = 2.2  # waves fade this many Fresnel zones beyond the target, which leaves ripples of 1e-4
_FADE_TAIL_ZONES = 1.6  # this much further out the fade has reached zero, and the integral ends
_MAX_SINE_SQUARED = 0.9  # of a wave's angle, so that the count of waves stays finite at grazing angles
_SPARE_NODES = 6  # times ∛cycles: the margin over π nodes a cycle with which Gauss–Legendre converges
_NODE_BATCH = 16  # counts are rounded up to a multiple of this, so that cached nodes are reused
_EVANESCENT_GAIN = 0.5  # a gap passes travelling waves whole, so a gain below this marks a decaying one

_quadrature = lru_cache(maxsize=64)(roots_legendre)


@one_torch_thread()  # between NumPy's products, each library's idle threads would spin in the other's way
def _phasor(phase: NDArray) -> NDArray[np.complex128]:
    """exp(i·phase), several times faster than NumPy's."""
    angles = torch.from_numpy(phase)
    return torch.complex(angles.cos(), angles.sin()).numpy()


@dataclass(frozen=True)
class Line:
    """One axis of a grid."""

    positions_m: NDArray[np.float64]
    pitch_m: float
    pixelated: bool

    @classmethod
    def of(cls, grid: Grid, index: int) -> "Line":
        return cls(grid.axis(index), grid.pitch_m, grid.pixelated)

    @property
    def edges_m(self) -> tuple[float, float]:
        return self.positions_m.min() - self.pitch_m / 2, self.positions_m.max() + self.pitch_m / 2

    @property
    def nyquist(self) -> float:
        return math.inf if self.pixelated else 0.5 / self.pitch_m

    @property
    def reach_m(self) -> float:
        """How far from the axis the samples and their tails extend."""
        return np.abs(self.edges_m).max() + TAIL * self.pitch_m

    def refined(self, band: float) -> "Line":
        """Samples that hold frequencies up to `band`, over this line and its tails."""
        (start, end), tail, pitch = self.edges_m, TAIL * self.pitch_m, 0.5 / band
        check_elements((end - start + 2 * tail) / pitch, len(self.positions_m))
        return Line(np.arange(start - tail, end + tail, pitch), pitch, False)

    def shrunk(self, magnification: float) -> "Line":
        """This line as it appears in front of a relay."""
        return Line(self.positions_m / magnification, self.pitch_m / abs(magnification), self.pixelated)

    def envelope(self, frequencies: NDArray) -> NDArray:
        """The spectrum of one sample: a sinc for a flat pixel, or else a constant. It ignores `nyquist`."""
        return math.sqrt(self.pitch_m) * np.sinc(frequencies * self.pitch_m * self.pixelated)


class PlaneWaves:
    """The plane waves that join two lines across a gap: the angular-spectrum integral along one axis.

    The integral is taken by Gauss–Legendre quadrature, not on an FFT's even grid, so nothing wraps round and
    the two lines may have any pitches. `frequencies` [wave] are in cycles per metre.
    """

    def __init__(
        self, source: Line, target: Line, wavelength_m: float, distance_m: float, wanted: Line | None = None
    ) -> None:
        """`wanted` is the part of the target where errors count. By default, all of it."""
        self.source, self.target = source, target
        (first, last), (start, end) = source.edges_m, target.edges_m
        reach = max(end - first, last - start)  # the furthest that light must move sideways
        spread = wavelength_m * abs(distance_m)  # a wave of frequency f moves sideways by spread × f
        band = min(source.nyquist, target.nyquist, PIXEL_ORDERS / min(source.pitch_m, target.pitch_m))
        # Waves steeper than reach / spread miss the target. A sharp cut there would ring, so they fade out.
        zone = spread**-0.5 if spread else math.inf
        fade = reach / spread + _FADE_ZONES * zone if spread else math.inf
        fades = fade < min(band, 1 / wavelength_m)
        limit = fade + _FADE_TAIL_ZONES * zone if fades else band
        # The nodes must follow the integrand's cycles, which are most for a wave at `limit` along both axes.
        grazing = min(2 * (wavelength_m * limit) ** 2, _MAX_SINE_SQUARED)
        cycles = limit * (reach + spread * limit / math.sqrt(1 - grazing))
        needed = math.pi * cycles + _SPARE_NODES * cycles ** (1 / 3)
        count = _NODE_BATCH * math.ceil(needed / _NODE_BATCH + 1)
        check_waves(count)
        check_elements(count, max(len(source.positions_m), len(target.positions_m)))
        nodes, weights = _quadrature(count)
        self.frequencies = nodes * limit
        self.window = np.ones_like(nodes)
        if fades:
            self.window = erfc((np.abs(self.frequencies) - fade) * math.sqrt(math.pi) / zone) / 2
        envelopes = source.envelope(self.frequencies) * target.envelope(self.frequencies)
        self.weights = weights * limit * self.window * envelopes
        # Each wave carries the source sideways, and counts by how much of it then overlaps the target.
        walk = wavelength_m * distance_m * self.frequencies
        start, end = (wanted or target).edges_m
        overlap = np.minimum(last + walk, end) - np.maximum(first + walk, start)
        share = weights * envelopes**2 * np.maximum(overlap, 1e-9 * reach)
        self.share = share / share.sum()
        """Each wave's part of the power that a random field delivers."""
        self.typical = int(np.abs(self.frequencies - math.sqrt(self.share @ self.frequencies**2)).argmin())
        """The wave nearest that power's rms frequency."""

    def analysis(self) -> NDArray[np.complex128]:
        """Source samples to waves, [wave, sample]."""
        return _phasor(np.outer(-2 * np.pi * self.frequencies, self.source.positions_m))

    def synthesis(self) -> NDArray[np.complex128]:
        """Waves to target samples, [sample, wave]."""
        return _phasor(np.outer(self.target.positions_m, 2 * np.pi * self.frequencies)) * self.weights

    def matrix(self, response: NDArray) -> NDArray[np.complex128]:
        """[target, source] when each wave is multiplied by `response`."""
        check_elements(len(self.target.positions_m), len(self.source.positions_m))
        return (self.synthesis() * response) @ self.analysis()


def gap_response(rows: NDArray, columns: NDArray, wavelength_m: float, distance_m: float) -> NDArray:
    """What a gap does to each plane wave, less the phase of the axial one. Evanescent waves always decay."""
    check_elements(len(rows), len(columns))
    cosine_squared = 1 - (wavelength_m * rows[:, None]) ** 2 - (wavelength_m * columns) ** 2
    turns = 2 * np.pi * distance_m / wavelength_m
    response = _phasor(turns * (np.sqrt(cosine_squared.clip(0)) - 1))
    evanescent = cosine_squared < 0
    response[evanescent] *= np.exp(-abs(turns) * np.sqrt(-cosine_squared[evanescent]))
    return response


def gap_terms(
    rows: PlaneWaves, columns: PlaneWaves, response: NDArray, tolerance: float, most: int = 5
) -> list[tuple[NDArray, NDArray]] | None:
    """`response` as a sum of row factors times column factors, or None if that takes over `most` terms.

    The first term is the Fresnel form with each axis's higher orders. It is a pure phase, and stands alone
    if its rms error on a random field is within `tolerance`. Corrections bound the error for every wave.

    This is adaptive cross approximation: each term is the row and the column of the remaining error through
    one pivot, and the next pivot is where the error is then largest.
    """
    row, column = rows.typical, columns.typical
    if np.abs(response).min() < _EVANESCENT_GAIN:  # evanescent waves do not separate
        return None
    window = np.outer(rows.window, columns.window)
    rest, terms = response.copy(), []
    for _ in range(most):
        terms.append((rest[:, column].copy(), rest[row] / rest[row, column]))
        rest -= np.outer(*terms[-1])
        error = np.abs(rest) * window
        if len(terms) == 1 and rows.share @ error**2 @ columns.share <= tolerance**2:
            return terms
        if error.max() <= tolerance / 2:
            # Scale the sum down if it would amplify any wave.
            peak = max(1.0, (np.abs(response - rest) * window).max())
            return [(along / peak, across) for along, across in terms]
        row, column = divmod(int(error.argmax()), error.shape[1])
    return None


def paraxial_matrix(source: Line, target: Line, wavelength_m: float, rays: Rays) -> NDArray:
    """[target, source] through the paraxial system `rays`. Real where the system only images."""
    (a, b), (c, d) = rays
    if c == 0:
        return _defocused_image(source, target.shrunk(a), wavelength_m, b / a)
    source_chirp, target_chirp = abs(a) * source.pitch_m**2, abs(d) * target.pitch_m**2
    if max(source_chirp, target_chirp) < SLOW_CHIRP * wavelength_m * abs(b):
        return _collins(source, target, wavelength_m, rays)
    if target_chirp > source_chirp:  # reciprocity puts the curvature on the side where it is gentler
        return paraxial_matrix(target, source, wavelength_m, np.array([[d, b], [c, a]])).T
    return _curved_image(source, target, wavelength_m, rays)


def _defocused_image(source: Line, target: Line, wavelength_m: float, distance_m: float) -> NDArray:
    if distance_m == 0 and source.pixelated and target.pixelated:
        check_elements(len(target.positions_m), len(source.positions_m))
        apart = np.abs(target.positions_m[:, None] - source.positions_m)
        narrow, wide = sorted((source.pitch_m, target.pitch_m))
        return np.clip((narrow + wide) / 2 - apart, 0, narrow) / math.sqrt(narrow * wide)
    waves = PlaneWaves(source, target, wavelength_m, distance_m)
    matrix = waves.matrix(np.exp(-1j * np.pi * wavelength_m * distance_m * waves.frequencies**2))
    return matrix if distance_m else matrix.real


def _curved_image(source: Line, target: Line, wavelength_m: float, rays: Rays) -> NDArray:
    """A defocused image times a curvature, formed on samples fine enough for both."""
    (a, b), (c, _) = rays
    steepest = abs(c / a) * target.reach_m / wavelength_m
    fine = target.refined(steepest + (PIXEL_ORDERS if target.pixelated else 1) / target.pitch_m)
    image = _defocused_image(source, fine.shrunk(a), wavelength_m, b / a)
    curvature = np.exp(1j * np.pi * c / a * fine.positions_m**2 / wavelength_m)
    return (_defocused_image(fine, target, wavelength_m, 0) * curvature) @ image


def _collins(source: Line, target: Line, wavelength_m: float, rays: Rays) -> NDArray:
    """Collins' integral, summed on finer samples at any end whose own would alias the kernel.

    The integral is Fresnel diffraction through any ABCD system: its kernel is exp(iπ(Ax² − 2xu + Du²) / λB) /
    √(iλB), from x on the source to u on the target.
    """
    (a, b), (_, d) = rays
    spread = wavelength_m * b
    ends = []
    for line, other, chirp in ((source, target, a), (target, source, d)):
        steepest = np.abs(np.subtract.outer(chirp * np.array(line.edges_m), other.edges_m)).max() / abs(
            spread
        )
        if steepest > line.nyquist * (1 + 1e-9):
            line = line.refined(line.nyquist + (abs(chirp) * line.reach_m + other.reach_m) / abs(spread))
        ends.append(line)
    start, end = ends
    x, u = start.positions_m, end.positions_m[:, None]
    check_elements(len(u), len(x))
    matrix = np.exp(1j * np.pi * (a * x**2 - 2 * x * u + d * u**2) / spread) / np.sqrt(1j * spread)
    matrix *= start.envelope((a * x - u) / spread) * end.envelope((d * u - x) / spread)
    if start is not source:
        matrix = matrix @ _defocused_image(source, start, wavelength_m, 0)
    if end is not target:
        matrix = _defocused_image(end, target, wavelength_m, 0) @ matrix
    return matrix / max(1.0, np.linalg.norm(matrix, 2))  # a sum can overshoot the integral a little
