"""Flatness corrections: the phase to add to every pattern, so that an SLM's backplane looks flat."""

import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from devices.errors import InputError
from hil.files.arrays import open_arrays
from hil.files.tables import TextTable, read_table

_SANTEC_LEVELS = 1024


def read_flatness(
    path: Path | str, shape: tuple[int, int] | None = None, key: str | None = None
) -> NDArray[np.float64]:
    """Radians [row, column], from an 8-bit picture, a 10-bit CSV with coordinates, or an array of radians.

    Args:
        shape: The panel's rows and columns. A correction of any other size is refused, never rescaled.
    """
    path = Path(path)
    arrays = open_arrays(path)
    phase = _from_array(path, arrays.read(key)) if arrays else flatness_from_table(read_table(path))
    if shape is not None and phase.shape != tuple(shape):
        raise InputError(f"{path} has {phase.shape} rows and columns, but the panel has {tuple(shape)}")
    return phase


def _from_array(path: Path, array: NDArray) -> NDArray[np.float64]:
    if array.ndim != 2 or not (array.dtype == np.uint8 or array.dtype.kind == "f"):
        raise InputError(
            f"{path} holds {array.dtype} of shape {array.shape}: a flatness correction is one 8-bit picture "
            "(256 levels to a turn) or one floating-point array in radians"
        )
    if not np.isfinite(array).all():
        raise InputError(f"{path} holds NaN or infinity")
    return array * (2 * np.pi / 256) if array.dtype == np.uint8 else array.astype(np.float64)


def flatness_from_table(table: TextTable) -> NDArray[np.float64]:
    """Santec's layout: the first row and column number the pixels."""
    if len(table.columns) < 3:
        raise InputError(f"{table.path} has {len(table.columns)} columns, too few for a flatness correction")
    levels = np.stack([table.numbers(column) for column in range(1, len(table.columns))], axis=1)
    across, down = table.header[1:], table.columns[0]
    if not across:  # a blank or numeric corner makes the row of coordinates look like data
        across, down, levels = [column[0] for column in table.columns[1:]], down[1:], levels[1:]
    if not (_counts_up(across) and _counts_up(list(down))):
        raise InputError(f"{table.path}: the first row and column of a flatness table must number the pixels")
    if levels.min() < 0 or levels.max() >= _SANTEC_LEVELS or (levels % 1).any():
        raise InputError(f"{table.path}: a flatness table holds whole levels from 0 to {_SANTEC_LEVELS - 1}")
    return levels * (2 * np.pi / _SANTEC_LEVELS)


def _counts_up(cells: list[str]) -> bool:
    wholes = [re.sub(r"[.,]0+$", "", cell) for cell in cells]
    return bool(cells) and any(
        wholes == [str(first + step) for step in range(len(cells))] for first in (0, 1)
    )
