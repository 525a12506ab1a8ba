"""The exact LP modes of a step-index fibre (Gloge, Appl. Opt. 10, 2252, 1971)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from hil_sim.optics.grid import Grid

_TABLE_STEP = 0.01  # of the Bessel tables; cubic interpolation is then exact to 1e-10
_CLADDING_KNOTS = 48  # of the Chebyshev fit in `_decay`
_BISECTIONS = 48  # each halves a root's bracket, so these reach float64's precision

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Modes:
    """One polarisation's guided modes, by falling propagation constant.

    Mode i is J_l(u r/a) in the core and K_l(w r/a) outside, times cos(lθ), or sin(|l|θ) where l < 0.
    """

    core_radius_m: float
    order: NDArray[np.int64]
    u: Floats
    w: Floats

    def __len__(self) -> int:
        return len(self.u)

    def beta(self, wavelength_m: float, core_index: float) -> Floats:
        """Propagation constants, in rad/m."""
        return np.sqrt((2 * np.pi * core_index / wavelength_m) ** 2 - (self.u / self.core_radius_m) ** 2)

    def profiles(self, grid: Grid) -> Floats:
        """Real fields [mode, row, column], each of unit power over the whole plane."""
        radii, ring = np.unique((grid.radius() / self.core_radius_m).round(13), return_inverse=True)
        turn = np.exp(1j * (np.arctan2(grid.axis(0)[:, None], grid.axis(1)) + grid.rotation_rad))
        in_core = radii <= 1
        table = _bessel_table(int(self.order.max()) + 1, float(self.u.max()))
        profiles = np.empty((len(self), *grid.shape))
        spiral = np.ones_like(turn)
        for order in range(self.order.max() + 1):
            (cosines,), (sines,) = np.nonzero(self.order == order), np.nonzero(self.order == -order)
            u, w = self.u[cosines, None], self.w[cosines, None]
            core = _interpolate_bessel(table, order, u * radii[in_core])
            cladding = special.jv(order, u) * _decay(order, w, radii[~in_core])
            radial = np.hstack([core, cladding]) * (grid.pitch_m / self.core_radius_m / _norm(order, u, w))
            cos, sin = spiral.real.copy(), spiral.imag.copy()
            for cosine, sine, values in zip(cosines, sines, radial, strict=True):
                rings = values.take(ring).reshape(grid.shape)
                np.multiply(rings, cos, out=profiles[cosine])
                if order:
                    np.multiply(rings, sin, out=profiles[sine])
            spiral *= turn
        return profiles


def solve_modes(core_diameter_m: float, na: float, wavelength_m: float) -> Modes:
    """Find every guided mode. Each root lies between two Bessel zeros, so none is missed or found twice.

    The roots u of the characteristic equation u J_{l-1}(u) / J_l(u) = −w K_{l-1}(w) / K_l(w), with u² + w² =
    V², are found by bisection.
    """
    v = np.pi * core_diameter_m * na / wavelength_m
    zeros = [special.jn_zeros(order, int((v - order) / np.pi) + 3) for order in range(int(v) + 2)]
    cutoffs = [np.append(0.0, zeros[1]), *zeros[:-1]]
    cutoffs = [values[values < v] for values in cutoffs]
    order = np.repeat(np.arange(len(cutoffs)), [len(values) for values in cutoffs])
    low = np.concatenate(cutoffs)
    high = np.concatenate([ends[: len(starts)] for starts, ends in zip(cutoffs, zeros, strict=True)])
    high = np.minimum(high, np.nextafter(v, 0))

    # J_l keeps one sign within a bracket, and the characteristic function starts with that sign.
    sign = np.sign(special.jv(order, (low + high) / 2))
    for _ in range(_BISECTIONS):
        u = (low + high) / 2
        w = np.sqrt((v - u) * (v + u))
        mismatch = u * special.jv(order - 1, u) + w * _k_ratio(order, w) * special.jv(order, u)
        below = mismatch * sign < 0
        low, high = np.where(below, low, u), np.where(below, u, high)
    # Every mode with l > 0 has a twin that goes as the sine, which is stored with order −l.
    order, u, w = (np.append(x, y[order > 0]) for x, y in ((order, -order), (u, u), (w, w)))
    by_beta = np.argsort(u, kind="stable")
    return Modes(core_diameter_m / 2, order[by_beta], u[by_beta], w[by_beta])


def _k_ratio(order: int | NDArray[np.int64], x: Floats) -> Floats:
    """K_{l-1}(x) / K_l(x) by upward recurrence, which cannot overflow as K_l itself does near cutoff."""
    ratio = special.k1e(x) / special.k0e(x)
    for step in range(int(np.max(order))):
        ratio = np.where(step < order, 1 / (ratio + 2 * step / x), ratio)
    return ratio


def _decay(order: int, w: Floats, radii: Floats) -> Floats:
    """K_l(w r) / K_l(w) for each w [mode, 1] at radii beyond 1."""
    if not len(radii):
        return np.empty((len(w), 0))
    # log K_l(w r) is smooth in log r, so a Chebyshev fit at a few knots replaces a call at every radius.
    span = np.log(radii.max())
    knots = np.cos(np.linspace(0, np.pi, _CLADDING_KNOTS))
    x = w * np.exp(span * (knots + 1) / 2)
    log_k = np.log(special.k0e(x)) - x
    ratio = special.k1e(x) / special.k0e(x)
    for step in range(order):
        ratio = 1 / (ratio + 2 * step / x)
        log_k -= np.log(ratio)
    chebyshev = np.polynomial.chebyshev.chebvander
    series = np.linalg.solve(chebyshev(knots, len(knots) - 1), (log_k - log_k[:, -1:]).T)
    return np.exp(series.T @ chebyshev(2 * np.log(radii) / span - 1, len(knots) - 1).T)


def _norm(order: int, u: Floats, w: Floats) -> Floats:
    """The root of a mode's power for a core of unit radius, in closed form."""
    ratio = _k_ratio(order, w)
    radial = special.jv(order, u) ** 2 * ratio * (ratio + 2 * order / w)
    radial -= special.jv(order - 1, u) * special.jv(order + 1, u)
    return np.sqrt(radial * (np.pi / 2 if order else np.pi))


def _bessel_table(top_order: int, top_x: float) -> Floats:
    """J_l(x) [l, x step] for all orders at once: the Fourier series of exp(i x sin θ) (Jacobi–Anger)."""
    x = np.arange(int(top_x / _TABLE_STEP) + 3) * _TABLE_STEP
    # J_l(x) dies out once l passes x by a few times ∛x, so with this many angles no order aliases.
    count = 2 * int(top_x + 8 * top_x ** (1 / 3) + 16)
    waves = np.exp(1j * x[:, None] * np.sin(2 * np.pi * np.arange(count // 2 + 1) / count))
    return np.fft.hfft(waves, count)[:, : top_order + 1].T / count


def _interpolate_bessel(table: Floats, order: int, x: Floats) -> Floats:
    """Cubic Hermite interpolation, with slopes from J_l' = (J_{l-1} - J_{l+1}) / 2."""
    value = table[order]
    slope = ((table[order - 1] if order else -table[1]) - table[order + 1]) * (_TABLE_STEP / 2)
    t, whole = np.modf(x / _TABLE_STEP)
    left = whole.astype(np.intp)
    rise = value[left + 1] - value[left]
    bend = (1 - t) * (slope[left] - rise) - t * (slope[left + 1] - rise)
    return value[left] + t * (rise + (1 - t) * bend)
