"""Maps that act on a field's rows and on its columns, each by one matrix."""

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_sim.optics.grid import Grid

Transfer = Callable[[Tensor], Tensor]
_RANK_TAIL = 8  # about how many modes beyond the Fresnel number still carry light
_OVERSAMPLING = 24  # random mixtures beyond the expected rank, in `_low_rank`
_TOLERANCE_PARTS = 5  # each low-rank factor may spend one such part of the whole map's tolerance


def chain(*steps: Transfer) -> Transfer:
    return lambda field: reduce(lambda value, step: step(value), steps, field)


def separable(along: NDArray, across: NDArray, dtype: torch.dtype, device: str) -> Transfer:
    """field ↦ along @ field @ across.T. Real matrices take half the work."""
    real = np.isrealobj(along) and np.isrealobj(across)
    rows, columns = (
        torch.tensor(np.ascontiguousarray(matrix), dtype=dtype.to_real() if real else dtype, device=device)
        for matrix in (along, across)
    )

    def real_product(matrix: Tensor, field: Tensor) -> Tensor:
        pairs = torch.view_as_real(field.resolve_conj().contiguous()).flatten(-2)
        product = matrix.expand(*pairs.shape[:-2], -1, -1) @ pairs
        return torch.view_as_complex(product.unflatten(-1, (-1, 2)))

    def over_rows(field: Tensor) -> Tensor:
        return real_product(rows, field) if real else rows.expand(*field.shape[:-2], -1, -1) @ field

    def over_columns(field: Tensor) -> Tensor:
        return real_product(columns, field.mT).mT if real else field @ columns.mT

    # Columns are done while the field has few rows, because their real product needs a transposed copy.
    shrinks = along.shape[0] < along.shape[1]
    return chain(over_rows, over_columns) if shrinks else chain(over_columns, over_rows)


def separable_sum(
    pairs: Sequence[tuple[NDArray, NDArray]],
    source: Grid,
    target: Grid,
    spread_m2: float,
    tolerance: float,
    dtype: torch.dtype,
    device: str,
) -> Transfer:
    """The sum of each pair's `separable` map, at low rank where that pays. `spread_m2` is λ × distance."""
    # The rank is about the Fresnel number of the two windows, plus a short tail.
    inputs, outputs = max(source.shape), max(target.shape)
    area = inputs * source.pitch_m * outputs * target.pitch_m
    rank = math.ceil(area / abs(spread_m2)) if spread_m2 else inputs
    # Two thin factors take rank × (inputs + outputs) products, and the whole matrix inputs × outputs.
    compress = rank + _RANK_TAIL < inputs * outputs / (inputs + outputs)
    terms = []
    for along, across in pairs:
        if compress:
            (up, down), (right, left) = (
                _low_rank(m, rank, tolerance / _TOLERANCE_PARTS) for m in (along, across)
            )
            terms.append(chain(separable(down, left, dtype, device), separable(up, right, dtype, device)))
        else:
            terms.append(separable(along, across, dtype, device))
    return lambda field: reduce(torch.add, (term(field) for term in terms))


def _low_rank(matrix: NDArray, rank: int, tolerance: float) -> tuple[NDArray, NDArray]:
    """Factors `left @ right`, without the modes whose gain is below `tolerance` of the best.

    This is a randomised SVD. The gains fall steeply beyond about `rank`, so a few more random mixtures of
    the columns than that span every mode that matters.
    """
    mixtures = np.random.default_rng(0).standard_normal((matrix.shape[1], rank + _OVERSAMPLING))
    span = np.linalg.qr(matrix @ mixtures)[0]
    left, gains, right = np.linalg.svd(span.conj().T @ matrix, full_matrices=False)
    kept = max(1, int(np.sum(gains > tolerance * gains[0])))
    return span @ left[:, :kept] * gains[:kept], right[:kept]
