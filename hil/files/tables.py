"""Text tables as instruments and spreadsheets write them: the data is found by its content."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from devices.errors import InputError
from models.files import reading

MAX_TEXT_BYTES = 256 * 2**20

_VALUE = re.compile(r"[-+−]?[.,]?\d")
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's #DIV/0!
_LINES_SAMPLED = 200


@dataclass(frozen=True)
class TextTable:
    path: Path
    preamble: list[str]
    """The lines above the data, header included."""
    header: list[str]
    """One name a column, or empty."""
    columns: list[tuple[str, ...]]
    lines: list[int]
    """Where each row is in the file, from 1."""
    delimiter: str
    ends_mid_line: bool

    def find(self, pattern: str) -> list[int]:
        """The columns whose names match."""
        return [index for index, name in enumerate(self.header) if re.search(pattern, name, re.IGNORECASE)]

    def holds_numbers(self, column: int) -> bool:
        return any(map(_NUMBER.fullmatch, self.columns[column]))

    def numbers(self, column: int) -> NDArray[np.float64]:
        cells = self.columns[column]
        text = "\n".join(cells).replace("−", "-")
        if "," in text and ("." in text or self.delimiter == ","):
            row = next(row for row, cell in enumerate(cells) if "," in cell)
            raise self.error(row, f"the comma in {cells[row]!r} could mark decimals or thousands: remove it")
        texts = text.replace(",", ".").split("\n")
        try:
            values = np.array(texts, dtype=np.float64)
        except ValueError:
            values = np.array([float(cell) if _NUMBER.fullmatch(cell) else np.nan for cell in texts])
        if not np.isfinite(values).all():
            row = int(np.argmin(np.isfinite(values)))
            raise self.error(row, f"{cells[row]!r} is not a number" if cells[row] else "a value is missing")
        return values

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}")


def read_text(path: Path) -> str:
    with reading(path, "a text file"):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is over the limit for text files, {MAX_TEXT_BYTES // 2**20} MiB")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} holds binary data or UTF-16: a table must be plain text, saved as UTF-8")
    return text


def read_table(path: Path) -> TextTable:
    """Read rows of values parted by tabs, semicolons, commas or spaces, below any titles and header."""
    text = read_text(path)
    lines = text.splitlines()
    delimiter = _delimiter(lines)
    rows = {
        number: cells for number, line in enumerate(lines, 1) if any(cells := _split(path, line, delimiter))
    }
    first = _first_data_line(path, rows)
    titles = [cells for number, cells in rows.items() if number < first]
    body = {
        number: cells
        for number, cells in rows.items()
        if number >= first and not _COMMENT.match(cells[0]) and cells not in titles[-1:]
    }
    width = min(map(len, list(body.values())[:-1] or body.values()))
    last = max(body)
    if len(body[last]) < width and _is_value(_lead(body[last])):
        raise InputError(f"{path} is truncated: line {last} has {len(body[last])} of {width} values")
    width = max(map(len, body.values()))
    columns = list(zip(*(cells + [""] * (width - len(cells)) for cells in body.values()), strict=True))
    header = _header(titles, width)
    kept = [index for index, column in enumerate(columns) if any(column) or (header and header[index])]
    return TextTable(
        path,
        lines[: first - 1],
        [header[index] for index in kept] if header else [],
        [columns[index] for index in kept],
        list(body),
        delimiter,
        ends_mid_line=not text.endswith("\n"),
    )


def _delimiter(lines: list[str]) -> str:
    def vote(line: str) -> str:
        for mark in ";\t|":
            if mark in line:
                return mark
        words = line.split()
        spaced = len(words) > 1 and all(_NUMBER.fullmatch(word) and word.strip(",") == word for word in words)
        return " " if spaced or "," not in line else ","

    sample = lines[:: max(1, len(lines) // _LINES_SAMPLED)]
    votes = Counter(vote(line.strip()) for line in sample if re.search(r"\d", line))
    return votes.most_common(1)[0][0] if votes else ","


def _split(path: Path, line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return line.split()
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) if '"' in line else None
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}") from error
    cells = [cell.strip() for cell in cells or line.split(delimiter)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_value(cell: str) -> bool:
    return _VALUE.match(cell) is not None


def _lead(cells: list[str]) -> str:
    return next(cell for cell in cells if cell)


def _first_data_line(path: Path, rows: dict[int, list[str]]) -> int:
    """The first row that holds as many values as most rows do, or a damaged row just above it."""
    numbers = list(rows)

    def count_values(number: int) -> int:
        cells = rows[number]
        return sum(map(_is_value, cells)) if _is_value(_lead(cells)) else 0

    counts = Counter(filter(None, map(count_values, numbers[:: max(1, len(numbers) // _LINES_SAMPLED)])))
    if not counts:
        raise InputError(f"{path} holds no rows of numbers")
    usual = counts.most_common(1)[0][0]
    index = next(index for index, number in enumerate(numbers) if count_values(number) >= usual)
    while index and _NUMBER.fullmatch(_lead(rows[numbers[index - 1]])):
        index -= 1
    if index > 1 and _damaged(*(rows[number] for number in numbers[index - 2 : index + 1])):
        index -= 1
    return numbers[index]


def _damaged(above: list[str], cells: list[str], below: list[str]) -> bool:
    """Whether `cells` is a row of data with a bad first value, between the header and a good row."""
    aligned = len(above) == len(cells) == len(below) and all(above) and not any(map(_is_value, above))
    return aligned and all(map(_NUMBER.fullmatch, cells[1:])) and len(cells) > 1


def _header(titles: list[list[str]], width: int) -> list[str]:
    """The last row above the data, if it names every column. A row of units joins the names above it."""
    named = [[cells[0].lstrip("#% "), *cells[1:]] for cells in titles[-2:] if len(cells) >= width]
    if not named or len(titles[-1]) < width:
        return []
    if len(named) == 2 and all(len(cell.strip("()[]")) <= 3 for cell in named[1]):
        units = [cell.strip("()[]-") for cell in named[1]]
        return [f"{name} ({unit})" if unit else name for name, unit in zip(named[0], units, strict=False)][
            :width
        ]
    return named[-1][:width]
