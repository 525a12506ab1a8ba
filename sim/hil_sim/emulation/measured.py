"""A measured matrix as a medium's truth."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from hil_devices.errors import InputError
from hil_sim.emulation.medium import Facet, MediumMatrix
from hil_sim.layout.parts import Medium
from hil_sim.optics.grid import Grid

_CORE_POWER_SHARE = 0.97  # the circle that holds this much of a measured facet's power is taken as its core


def _measured_facet(medium: Medium, side: str, power: NDArray) -> Facet:
    """The `side` ("input" or "output") of a measured matrix, whose pixels carry `power` on average."""
    pixels = len(power)
    shape = getattr(medium.emulator, f"{side}_shape") or (math.isqrt(pixels),) * 2
    if math.prod(shape) != pixels:
        raise InputError(
            f"{medium.emulator.matrix}: its {pixels} {side}s are not a grid of {shape[0]}×{shape[1]} pixels; "
            f"give the part's emulator.{side}_shape, or emulator.modes if they are modes"
        )
    lit_px = 2 * np.quantile(
        Grid(shape, 1.0).radius().ravel(), _CORE_POWER_SHARE, weights=power, method="inverted_cdf"
    )
    pitch_m = getattr(medium.emulator, f"{side}_pitch_m") or medium.width_m / max(float(lit_px), 1.0)
    # Without modes, the inputs are the flat macro-pixels that the matrix was measured with.
    pixelated = side == "input" and medium.emulator.modes is None
    return Facet(Grid(shape, pitch_m, pixelated=pixelated), np.arange(pixels))


def measured_matrix(
    medium: Medium, arrays: Mapping[str, NDArray], rng: np.random.Generator, device: str
) -> MediumMatrix:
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
                f"{medium.emulator.matrix}: a matrix of shape {matrix.shape} does not join "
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
        raise InputError(f"{medium.emulator.matrix}: the matrix is all zeros")
    facets = (
        _measured_facet(medium, "input", (abs(whole if launch is None else launch) ** 2).sum(axis=1)),
        _measured_facet(medium, "output", (abs(emerge[0]) ** 2).sum(axis=0)),
    )
    emerge = [part * (medium.emulator.matrix_scale / gain) for part in emerge]
    return MediumMatrix(facets, launch, emerge, medium.emulator.correlation_after_hour, rng, device)
