"""The matrix of a fibre, computed from its modes."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, stats

from hil_sim.emulation.medium import Facet, MediumMatrix, facet_grid
from hil_sim.layout.modes import guided_modes
from hil_sim.layout.parts import Fibre, FibreTruth

_SECTIONS = 4  # two before the drifting phases and two after; `half` makes each pair


@lru_cache(maxsize=2)
def _guided_basis(fibre: Fibre, wavelength_m: float) -> tuple[NDArray, Facet, NDArray]:
    """The propagation constants, and the modes [mode, sample] on the facet.

    The modes are made exactly orthonormal there, so that no power is gained.
    """
    modes = guided_modes(fibre, wavelength_m)
    facet = Facet.disc(facet_grid(fibre, wavelength_m))
    profiles = modes.profiles(facet.grid).reshape(len(modes), -1)[:, facet.samples]
    # Gram–Schmidt, by a Cholesky factor. It takes the best-confined modes first, so it changes only the
    # loosely bound ones whose tails the window cuts off.
    factor = linalg.cholesky(profiles @ profiles.T, lower=True)
    basis = linalg.solve_triangular(factor, profiles, lower=True)
    return modes.beta(wavelength_m, fibre.core_index), facet, basis


def fibre_matrix(fibre: Fibre, wavelength_m: float, rng: np.random.Generator, device: str) -> MediumMatrix:
    """Four equal sections, each of which delays and dims the modes and then mixes neighbours at random."""
    truth = fibre.emulator
    beta, facet, basis = _guided_basis(fibre.model_copy(update={"emulator": FibreTruth()}), wavelength_m)
    count = len(beta)
    kept = 10 ** (-truth.mode_loss_db / 20 / _SECTIONS * np.linspace(0, 1, count))
    section = (np.exp(1j * beta * fibre.length_m / _SECTIONS) * kept)[:, None]
    group = max(1, round(truth.coupling * count))

    def half(fields: NDArray) -> NDArray:
        # The second section's groups straddle the first's, so that light can spread beyond one group.
        for first_edge in (group, group // 2 + 1):
            fields = fields * section
            if group > 1:
                for block in np.split(fields, range(first_edge, count, group)):
                    block[:] = _random_unitary(len(block), rng) @ block
        return fields

    # Each mode loses its own share to the other polarisation, around the stated mean.
    scatter = min(truth.cross_polarisation, 1 - truth.cross_polarisation)
    crossed = (truth.cross_polarisation + scatter * rng.permutation(np.linspace(-1, 1, count)))[:, None]
    shares = [1 - crossed, crossed] if truth.cross_polarisation else [1 - crossed]
    launch = half(basis)
    emerge = [np.sqrt(share) * half(basis) for share in shares]
    # The channels whose phases drift become mixtures of modes. The matrix at time 0 stays as it is.
    if (mixed := round(truth.drift_mixing * count)) > 1:
        for start in range(0, count, mixed):
            rows = slice(start, start + mixed)
            unitary = _random_unitary(len(launch[rows]), rng)
            launch[rows] = unitary @ launch[rows]
            for part in emerge:
                part[rows] = unitary.conj() @ part[rows]
    return MediumMatrix((facet, facet), launch.T, emerge, truth.correlation_after_hour, rng, device)


def _random_unitary(size: int, rng: np.random.Generator) -> NDArray:
    return stats.unitary_group.rvs(size, random_state=rng) if size > 1 else np.ones((1, 1))
