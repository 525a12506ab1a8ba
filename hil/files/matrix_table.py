"""A matrix written as text, with complex numbers as NumPy, MATLAB, pandas and spreadsheets write them."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hil.files.tables import TextTable
from hil_devices.errors import InputError

_IMAGINARY = re.compile(r"[\d(][^a-df-z]*\d\s?[ij]\)?$", re.IGNORECASE)
_VALUE = re.compile(r"^\W*\d")
_PART_NAME = r"(?<![a-z])(re|real|im|imag|imaginary|amplitude|phase|power|time)(?![a-z])"


def holds_complex(table: TextTable) -> bool:
    return any(map(_has_imaginary_part, table.columns))


def matrix_from_table(table: TextTable) -> NDArray:
    """One row of cells for each output. A row and a column of labels with an empty corner are left out."""
    if named := table.find(_PART_NAME):
        raise InputError(
            f"{table.path} has a column {table.header[named[0]]!r}: "
            "a matrix has one whole complex number, such as 1+2j, in each cell"
        )
    if any(map(_VALUE.match, table.header)) and not (counts_up(table.header[1:]) and not table.header[0]):
        raise InputError(f"{table.path}: a cell of the first row, {table.caption[:60]!r}, is not a number")
    columns = table.columns
    labels_row = not columns[0][0] and counts_up([column[0] for column in columns[1:]])
    labels_column = labels_row or (bool(table.header) and not table.header[0])
    kept = range(int(labels_column), len(columns))
    if not kept:
        raise InputError(f"{table.path} holds labels, but no matrix beside them")
    if not labels_column:
        _refuse_numbering(table)
    return np.stack([_values(table, column) for column in kept], axis=1)[int(labels_row) :]


def counts_up(cells: Sequence[str]) -> bool:
    """Whether the cells number rows or columns, from 0 or from 1."""
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    return bool(cells) and numbers in (list(range(len(cells))), list(range(1, len(cells) + 1)))


def _refuse_numbering(table: TextTable) -> None:
    """Whole numbers that count up beside other kinds of number are probably labels, but nothing says so."""
    inner = [cell for column in table.columns[1:] for cell in column[1:]]
    if 2 * sum(cell.lstrip("-").isdecimal() for cell in inner) >= len(inner):
        return
    for name, cells in (("row", [column[0] for column in table.columns]), ("column", table.columns[0])):
        if all(map(str.isdecimal, cells)) and counts_up(cells):
            raise InputError(
                f"{table.path}: its first {name} counts {cells[0]}, {cells[1]} and so on, as labels do. "
                f"Remove it, or write its values as {cells[0]}+0j"
            )


def _has_imaginary_part(cells: Sequence[str]) -> bool:
    return any(cell.endswith(("i", "j", "I", "J", ")")) and _IMAGINARY.search(f"0{cell}") for cell in cells)


def _values(table: TextTable, column: int) -> NDArray:
    cells = table.columns[column]
    if not _has_imaginary_part(cells):
        return table.numbers(column)
    values = np.empty(len(cells), complex)
    for row, cell in enumerate(cells):
        text = re.sub(r"\s*([-+])\s*", r"\1", cell.lower().replace("−", "-")).replace("+-", "-")
        try:
            values[row] = complex(re.sub(r"i(\)?)$", r"j\1", text.replace(",", ".")))
        except ValueError:
            raise table.error(row, f"{cell!r} is not a number" if cell else "a value is missing") from None
    return values
