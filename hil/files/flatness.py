"""Flatness corrections: the phase to add to every pattern, so that an SLM's backplane looks flat."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hil.files.arrays import PICTURE, open_arrays
from hil.files.curves import PHASE_UNITS, RADIANS_PER_UNIT
from hil.files.matrix_table import counts_up
from hil.files.tables import TextTable, read_table
from hil.files.units import unit_of
from hil_devices.errors import InputError
from hil_models.picture_files import read_levels
from hil_models.reading import check_size

_SANTEC_LEVELS = 1024
MAX_WAVES = 50
"""A backplane bends by a few waves. Degrees or nanometres, taken as radians, give more than this."""


def read_flatness(
    path: Path | str, shape: tuple[int, int] | None = None, key: str | None = None
) -> NDArray[np.float64]:
    """Radians [row, column], from an 8-bit picture, a 10-bit CSV with coordinates, or an array of radians.

    Args:
        shape: The panel's rows and columns. A correction of any other size is refused, never rescaled.
        key: The array, if the file holds several. A unit in its name, as in `phase_deg`, is followed.
    """
    path = Path(path)
    if arrays := open_arrays(path, "flatness_key"):
        name = arrays.choose(key)
        phase = _from_array(path, read_levels(path) if arrays.form == PICTURE else arrays.read(name), name)
    else:
        phase = flatness_from_table(read_table(path))
    if shape is not None and phase.shape != tuple(shape):
        raise InputError(f"{path} has {phase.shape} rows and columns, but the panel has {tuple(shape)}")
    return phase


def _from_array(path: Path, array: NDArray, name: str) -> NDArray[np.float64]:
    if array.ndim != 2 or not array.size or not (array.dtype == np.uint8 or array.dtype.kind == "f"):
        raise InputError(
            f"{path} holds {array.dtype} of shape {array.shape}: a flatness correction is one 8-bit picture "
            "(256 levels to a turn) or one floating-point array in radians"
        )
    if not np.isfinite(array).all():
        raise InputError(f"{path} holds NaN or infinity")
    check_size(path, array.shape, np.float64)
    if array.dtype == np.uint8:
        return array * (2 * np.pi / 256)
    unit = unit_of(name, PHASE_UNITS)
    phase = array.astype(np.float64) * RADIANS_PER_UNIT[unit or "phase-rad"]
    if not unit and np.ptp(array) > 2 * np.pi and not (array % 1).any():
        raise InputError(
            f"{path} holds whole numbers up to {array.max():g}, which are grey levels rather than radians: "
            "save them as uint8 with 256 levels to a turn, or convert them to radians"
        )
    if (waves := np.ptp(phase) / (2 * np.pi)) > MAX_WAVES:
        raise InputError(
            f"{path} spans {waves:.0f} waves, but a flatness correction spans at most {MAX_WAVES}: "
            "check that it is in radians"
        )
    return phase


def flatness_from_table(table: TextTable) -> NDArray[np.float64]:
    """Santec's layout: the first row and column number the pixels."""
    if len(table.columns) < 3:
        raise InputError(f"{table.path} has {len(table.columns)} columns, too few for a flatness correction")
    levels = np.stack([table.numbers(column) for column in range(1, len(table.columns))], axis=1)
    across, down = table.header[1:], table.columns[0]
    if not across:  # a blank or numeric corner makes the row of coordinates look like data
        across, down, levels = [column[0] for column in table.columns[1:]], down[1:], levels[1:]
    for name, cells in (("row", across), ("column", down)):
        if not counts_up(cells):
            raise InputError(
                f"{table.path}: the first {name} of a flatness table must number the pixels, "
                f"but it runs {', '.join(map(repr, cells[:3]))} to {''.join(cells[-1:])!r}"
            )
    if table.header and len(table.caption.split(table.delimiter.strip() or None)) > len(table.columns):
        raise InputError(f"{table.path} has no values after the column numbered {across[-1]}")
    if levels.min() < 0 or levels.max() >= _SANTEC_LEVELS or (levels % 1).any():
        raise InputError(f"{table.path}: a flatness table holds whole levels from 0 to {_SANTEC_LEVELS - 1}")
    return levels * (2 * np.pi / _SANTEC_LEVELS)
