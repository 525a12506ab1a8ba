"""Parts that act on the light between two planes, and so need a grid of their own: irises and aberrations.

The grid is as wide and as fine as the light that can both come from the last plane and enter the next.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hil_sim.layout.parts import Imaging, Iris, Medium, Part
from hil_sim.optics.grid import Grid
from hil_sim.optics.rays import Rays
from hil_sim.optics.sizes import check_plane

_SPARE_SAMPLES = 12  # across the width and across the band, for diffraction and the aberration's own blur
_EDGE_OVERSAMPLING = 2  # an iris's hard edge mixes in detail from beyond the band
_LEAST_IRIS_SAMPLES = 32
_ZERNIKES = [(n, m) for n in (2, 3, 4) for m in range(-n, n + 1, 2)]


class Bundle(NamedTuple):
    """The rays up to a height and an angle on one plane, and the ray matrix from there to here."""

    height_m: float
    angle_rad: float
    rays: Rays

    @classmethod
    def on(cls, grid: Grid, wavelength_m: float, rays: Rays) -> "Bundle":
        """All that a grid's samples hold."""
        height_m = max(np.abs(grid.axis(axis)).max() for axis in (0, 1)) + grid.pitch_m / 2
        return cls(height_m, wavelength_m / (2 * grid.pitch_m), rays)

    @classmethod
    def of(cls, part: Medium | Iris, rays: Rays) -> "Bundle":
        """All that a part passes."""
        return cls(part.width_m / 2, part.na if isinstance(part, Medium) else 1.0, rays)

    def after(self, rays: Rays) -> NDArray[np.float64]:
        """The largest height and angle, once they have also passed `rays`."""
        return np.abs(rays @ self.rays) @ (self.height_m, self.angle_rad)


class Insert(NamedTuple):
    before: Rays
    """From the part's entrance to the grid."""
    grid: Grid
    transmission: NDArray


def needs_grid(part: object) -> bool:
    return isinstance(part, Iris) or (isinstance(part, Imaging) and part.emulator.aberration_rad > 0)


def insert(
    name: str,
    part: Part,
    held: list[Bundle],
    used: list[Bundle],
    wavelength_m: float,
    rng: np.random.Generator,
) -> Insert:
    """The mask of a part for which `needs_grid` holds.

    Args:
        held: What the grids on either side hold, at the part's entrance.
        used: What the media and irises on either side pass. An aberration spans the narrowest of all.
    """
    if isinstance(part, Iris):
        return _iris(name, part, held, wavelength_m)
    assert isinstance(part, Imaging)
    before = min(part.pupils(), key=lambda rays: _common(held, rays).prod())
    reach = _common(held, before)
    grid = _grid(name, reach[0], _padded(reach, wavelength_m)[1], wavelength_m)
    radius_m = _common(used + held, before)[0]
    return Insert(before, grid, np.exp(1j * part.emulator.aberration_rad * aberration(grid, radius_m, rng)))


def aberration(grid: Grid, radius_m: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """Random Zernike terms of orders 2 to 4, of unit rms within `radius_m`. Beyond it they keep their rim."""
    r = np.minimum(grid.radius() / radius_m, 1)
    angle = np.arctan2(grid.axis(0)[:, None], grid.axis(1))
    weights = rng.standard_normal(len(_ZERNIKES))
    surface = np.zeros(grid.shape)
    for weight, (n, m) in zip(weights / np.linalg.norm(weights), _ZERNIKES, strict=True):
        lower = (n - abs(m)) // 2
        radial = sum(
            (-1) ** k * math.comb(n - k, k) * math.comb(n - 2 * k, lower - k) * r ** (n - 2 * k)
            for k in range(lower + 1)
        )
        around = np.sin(m * angle) if m < 0 else np.cos(m * angle)
        surface += weight * math.sqrt((n + 1) * (2 if m else 1)) * radial * around
    return surface


def _iris(name: str, iris: Iris, held: list[Bundle], wavelength_m: float) -> Insert:
    height_m, angle_rad = _padded(_common(held, np.eye(2)), wavelength_m)
    angle_rad = max(
        _EDGE_OVERSAMPLING * angle_rad, _LEAST_IRIS_SAMPLES * wavelength_m / (2 * iris.diameter_m)
    )
    radius_m, margin_m = iris.diameter_m / 2, wavelength_m / angle_rad
    # The grid covers the opening or the light, whichever is the smaller.
    centre_m = iris.centre_m if radius_m < height_m else (0.0, 0.0)
    grid = _grid(name, min(radius_m + margin_m, height_m), angle_rad, wavelength_m, centre_m)
    distance_m = np.hypot(grid.axis(0)[:, None] - iris.centre_m[0], grid.axis(1) - iris.centre_m[1])
    # A sample on the edge passes the share of itself that is open.
    return Insert(np.eye(2), grid, np.clip((radius_m - distance_m) / grid.pitch_m + 0.5, 0, 1))


def _common(bundles: list[Bundle], rays: Rays) -> NDArray[np.float64]:
    return np.min([bundle.after(rays) for bundle in bundles], axis=0)


def _padded(reach: NDArray[np.float64], wavelength_m: float) -> NDArray[np.float64]:
    samples = 4 * reach.prod() / wavelength_m
    return reach * (1 + _SPARE_SAMPLES / samples)


def _grid(
    name: str,
    height_m: float,
    angle_rad: float,
    wavelength_m: float,
    centre_m: tuple[float, float] = (0.0, 0.0),
) -> Grid:
    pitch_m = float(wavelength_m / (2 * angle_rad))
    side = math.floor(
        2 * height_m / pitch_m + 1e-9
    )  # within the next grid's band, which spares it resampling
    check_plane(f"optics.{name}", (side, side))
    return Grid((side, side), pitch_m, centre_m)
