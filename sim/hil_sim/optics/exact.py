"""A matrix product whose bits do not depend on the batch, the thread count or the BLAS."""

import math

import torch
from torch import Tensor

_SUM_BITS = 49  # float64 holds integers of 53 bits; the rest is room for complex products and differences
_FEW_CHANGED = 4  # `_update` takes its shortcut if under one input in this many has changed


class ExactMatrix:
    """Rounds both factors to integers small enough that float64 sums them without error, in any order."""

    def __init__(self, matrix: Tensor) -> None:
        """`matrix` is complex [input, output]."""
        # A sum of n products of two b-bit integers takes 2b + log₂ n bits.
        self._bits = (_SUM_BITS - math.ceil(math.log2(len(matrix)))) // 2
        integers, self._step = self._round(matrix.reshape(1, -1))
        self._integers = integers.reshape(matrix.shape)
        self._last: tuple[Tensor, Tensor] | None = None

    def __call__(self, rows: Tensor) -> Tensor:
        """Multiply complex `rows` [batch, input] by the matrix, giving complex64."""
        integers, step = self._round(rows)
        product = self._update(integers)
        self._last = integers[-1], product[-1]
        return torch.view_as_complex((torch.view_as_real(product) * (step * self._step)).float())

    def _update(self, integers: Tensor) -> Tensor:
        """Exact sums allow a shortcut: if few inputs changed, add only their change to the last product."""
        if (last := self._last) is not None:
            change = integers - last[0]
            (changed,) = change.any(dim=0).nonzero(as_tuple=True)
            if len(changed) < len(self._integers) // _FEW_CHANGED:
                return _product(change[:, changed], self._integers.index_select(0, changed)).add_(last[1])
        return _product(integers, self._integers)

    def _round(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each row as integers, and the power of two that they count."""
        parts = torch.view_as_real(rows.resolve_conj())
        exponent = torch.frexp(parts.abs().amax(dim=(1, 2), keepdim=True)).exponent
        step = torch.ldexp(torch.ones_like(exponent, dtype=torch.float64), exponent - self._bits)
        return torch.view_as_complex((parts / step).round_()), step


def _product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right`. On a CPU it goes through NumPy, which is faster and gives the same exact sums.

    Unlike torch's, NumPy's BLAS spreads even a single row over the cores, and runs at full speed on AMD.
    """
    return torch.from_numpy(left.numpy() @ right.numpy()) if left.is_cpu else left @ right
