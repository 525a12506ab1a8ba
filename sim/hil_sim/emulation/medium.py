"""A fibre as the light path sees it: a matrix between two facets, which drifts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import linalg, stats
from torch import Tensor

from hil_devices.errors import InputError
from hil_sim.layout.parts import Fibre
from hil_sim.optics.exact import ExactMatrix
from hil_sim.optics.fibre import Modes, solve_modes
from hil_sim.optics.grid import Grid

MAX_EMULATED_MODES = 6000
_SECONDS_PER_HOUR = 3600  # drift is stated as a correlation after one hour
_TAIL_CYCLES = 4.5  # across the core: how far the modes' spectra reach beyond the NA
_CLADDING_MARGIN = 2.5  # in λ/NA, added to the core's width to hold the modes' tails in the cladding
_SECTIONS = 4  # two before the drifting phases and two after; `half` makes each pair
_CORE_POWER_SHARE = 0.97  # the circle that holds this much of a measured facet's power is taken as its core


@dataclass(frozen=True)
class Facet:
    grid: Grid
    samples: NDArray[np.intp]
    """Flat indices of the grid points that the matrix uses."""


class Medium:
    """Input samples → channels → drifting phases → output samples, in one or two polarisations."""

    def __init__(
        self,
        facets: tuple[Facet, Facet],
        launch: NDArray | None,
        emerge: Sequence[NDArray],
        correlation_after_hour: float,
        rng: np.random.Generator,
        device: str,
    ) -> None:
        """`launch` is [input, channel], or None if each input is a channel; `emerge` is [channel, output]."""
        self.entrance, self.exit = facets[0].grid, facets[1].grid
        self._inputs, self._outputs = (torch.as_tensor(facet.samples, device=device) for facet in facets)
        self._launch = None if launch is None else ExactMatrix(torch.as_tensor(launch + 0j, device=device))
        self._emerge = [ExactMatrix(torch.as_tensor(part + 0j, device=device)) for part in emerge]
        self._rng = rng
        # Gaussian rates of spread σ give a correlation of exp(-σ²t²/2).
        self._rates_rad_per_s = self._spread(correlation_after_hour, len(emerge[0])) / _SECONDS_PER_HOUR
        self._bumps: list[tuple[float, NDArray]] = []

    def bump(self, time_s: float, correlation: float) -> None:
        """From `time_s` on, the output keeps only `correlation` with what it would have been."""
        self._bumps.append((time_s, self._spread(correlation, len(self._rates_rad_per_s))))

    def _spread(self, correlation: float, count: int) -> NDArray:
        """Phases [count] in radians, which leave a field with `correlation` to what it was.

        They are a Gaussian's quantiles in random order. Random draws would miss the spread when few.
        """
        quantiles = stats.norm.ppf((self._rng.permutation(count) + 0.5) / count)
        return math.sqrt(-2 * math.log(correlation)) * quantiles

    def transmit(self, fields: Tensor, times_s: Sequence[float], polarisations: int) -> Tensor:
        """Map [batch, row, column] to [batch, polarisation, row, column]; the first is as launched."""
        channels = fields.flatten(1).index_select(1, self._inputs)
        if self._launch is not None:
            channels = self._launch(channels)
        if self._bumps or self._rates_rad_per_s.any():
            channels = torch.stack([self._drift(*pair) for pair in zip(channels, times_s, strict=True)])
        emerge = self._emerge[:polarisations]
        output = channels.new_zeros(len(fields), len(emerge), math.prod(self.exit.shape))
        for polarisation, matrix in enumerate(emerge):
            output[:, polarisation].index_copy_(1, self._outputs, matrix(channels))
        return output.unflatten(-1, self.exit.shape)

    def _drift(self, channels: Tensor, time_s: float) -> Tensor:
        phase = self._rates_rad_per_s * time_s + sum(kick for at_s, kick in self._bumps if at_s <= time_s)
        return channels * torch.as_tensor(np.exp(1j * phase).astype(np.complex64), device=channels.device)


def facet_grid(fibre: Fibre, wavelength_m: float) -> Grid:
    """Samples that hold the guided fields: a little wider than the core, and finer than its NA needs."""
    pitch_m = 0.5 / (fibre.na / wavelength_m + _TAIL_CYCLES / fibre.core_diameter_m)
    side = math.ceil((fibre.core_diameter_m + _CLADDING_MARGIN * wavelength_m / fibre.na) / pitch_m)
    return Grid((side, side), pitch_m)


@lru_cache(maxsize=2)
def _guided_basis(fibre: Fibre, wavelength_m: float) -> tuple[Modes, Facet, NDArray]:
    """The modes [mode, sample] on the facet, made exactly orthonormal there so that no power is gained."""
    modes = solve_modes(fibre.core_diameter_m, fibre.na, wavelength_m)
    grid = facet_grid(fibre, wavelength_m)
    samples = np.flatnonzero(grid.radius() <= grid.shape[0] * grid.pitch_m / 2)
    profiles = modes.profiles(grid).reshape(len(modes), -1)[:, samples]
    # Gram–Schmidt, by a Cholesky factor. It takes the best-confined modes first, so it changes only the
    # loosely bound ones whose tails the window cuts off.
    factor = linalg.cholesky(profiles @ profiles.T, lower=True)
    return modes, Facet(grid, samples), linalg.solve_triangular(factor, profiles, lower=True)


def step_index_medium(fibre: Fibre, wavelength_m: float, rng: np.random.Generator, device: str) -> Medium:
    """Four equal sections, each of which delays the modes and then mixes neighbours at random."""
    truth = fibre.emulator
    # A step-index fibre guides about V²/4 modes in each polarisation.
    if (estimate := fibre.v_number(wavelength_m) ** 2 / 4) > MAX_EMULATED_MODES:
        raise InputError(
            f"the fibre's core_diameter_m and na give about {estimate:,.0f} modes; "
            f"up to {MAX_EMULATED_MODES:,} can be emulated"
        )
    modes, facet, basis = _guided_basis(fibre.model_copy(update={"emulator": None}), wavelength_m)
    delay = np.exp(1j * modes.beta(wavelength_m, fibre.core_index) * fibre.length_m / _SECTIONS)[:, None]
    group = max(1, round(truth.coupling * len(modes)))

    def half(fields: NDArray) -> NDArray:
        # The second section's groups straddle the first's, so that light can spread beyond one group.
        for first_edge in (group, group // 2 + 1):
            fields = fields * delay
            if group > 1:
                for block in np.split(fields, range(first_edge, len(modes), group)):
                    block[:] = _random_unitary(len(block), rng) @ block
        return fields

    # Each mode loses its own share to the other polarisation, around the stated mean.
    scatter = min(truth.cross_polarisation, 1 - truth.cross_polarisation)
    crossed = (truth.cross_polarisation + scatter * rng.permutation(np.linspace(-1, 1, len(modes))))[:, None]
    shares = [1 - crossed, crossed] if truth.cross_polarisation else [1 - crossed]
    launch = half(basis).T
    emerge = [np.sqrt(share) * half(basis) for share in shares]
    return Medium((facet, facet), launch, emerge, truth.correlation_after_hour, rng, device)


def _random_unitary(size: int, rng: np.random.Generator) -> NDArray:
    return stats.unitary_group.rvs(size, random_state=rng) if size > 1 else np.ones((1, 1))


def _measured_facet(fibre: Fibre, side: str, power: NDArray) -> Facet:
    """The `side` ("input" or "output") of a measured matrix, whose pixels carry `power` on average."""
    pixels = len(power)
    shape = getattr(fibre.emulator, f"{side}_shape") or (math.isqrt(pixels),) * 2
    if math.prod(shape) != pixels:
        raise InputError(
            f"{fibre.emulator.matrix}: its {pixels} {side}s are not a grid of {shape[0]}×{shape[1]} pixels; "
            f"give the fibre's emulator.{side}_shape, or emulator.modes if they are modes"
        )
    lit_px = 2 * np.quantile(
        Grid(shape, 1.0).radius().ravel(), _CORE_POWER_SHARE, weights=power, method="inverted_cdf"
    )
    pitch_m = getattr(fibre.emulator, f"{side}_pitch_m") or fibre.core_diameter_m / max(float(lit_px), 1.0)
    # Without modes, the inputs are the flat macro-pixels that the matrix was measured with.
    pixelated = side == "input" and fibre.emulator.modes is None
    return Facet(Grid(shape, pitch_m, pixelated=pixelated), np.arange(pixels))


def measured_medium(
    fibre: Fibre, arrays: Mapping[str, NDArray], rng: np.random.Generator, device: str
) -> Medium:
    """A medium from `matrix` [output, input], between pixels or between `modes_in` and `modes_out`.

    A side twice as long as its modes has two polarisations. Of two at the input, the first is launched.
    Files do not state their scale, so it is set by the best-transmitted input.
    """
    matrix = arrays["matrix"].astype(complex)
    launch = None
    if "modes_in" in arrays:
        modes_in, modes_out = (arrays[key].reshape(len(arrays[key]), -1) for key in ("modes_in", "modes_out"))
        if len(matrix) / len(modes_out) not in (1, 2) or matrix.shape[1] / len(modes_in) not in (1, 2):
            raise InputError(
                f"{fibre.emulator.matrix}: a matrix of shape {matrix.shape} does not join "
                f"{len(modes_in)} input modes to {len(modes_out)} output modes, in one or two polarisations"
            )
        # T_modes = modes_out · T_pixels · modes_inᴴ
        launch = modes_in.T / np.linalg.norm(modes_in, 2)
        blocks = np.split(matrix[:, : len(modes_in)], len(matrix) // len(modes_out))
        emerge = [block.T @ modes_out.conj() for block in blocks]
    else:
        emerge = [matrix.T]
    whole = np.hstack(emerge)
    # The largest singular value, from whichever of the two Gram matrices is the smaller.
    gram = whole @ whole.conj().T if len(whole) <= whole.shape[1] else whole.conj().T @ whole
    gain = math.sqrt(linalg.eigvalsh(gram, subset_by_index=[len(gram) - 1] * 2)[0])
    if not gain:
        raise InputError(f"{fibre.emulator.matrix}: the matrix is all zeros")
    facets = (
        _measured_facet(fibre, "input", (abs(whole if launch is None else launch) ** 2).sum(axis=1)),
        _measured_facet(fibre, "output", (abs(emerge[0]) ** 2).sum(axis=0)),
    )
    emerge = [part * (fibre.emulator.matrix_scale / gain) for part in emerge]
    return Medium(facets, launch, emerge, fibre.emulator.correlation_after_hour, rng, device)
