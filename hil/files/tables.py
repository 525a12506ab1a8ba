"""Text tables as instruments and spreadsheets write them: the data is found by its content."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hil_devices.errors import InputError
from hil_models.reading import reading

MAX_TEXT_BYTES = 256 * 2**20
MAX_TABLE_CELLS = 2**27

_VALUE = re.compile(r"\(?[-+−]?[.,]?\d")  # NumPy puts complex numbers in brackets
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]|N/A)")  # but not a spreadsheet's #DIV/0!
_GROUPED = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}
"""Numbers in which a comma, or a point, could mark thousands."""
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

    @property
    def caption(self) -> str:
        """The last line of text above the data, which may describe a table that has no header."""
        return next((line.strip("#% \t,;") for line in reversed(self.preamble) if re.search(r"\w", line)), "")

    @property
    def comma_advice(self) -> str:
        """For a refusal of too many columns, which a comma inside each number would explain."""
        return " (between commas, numbers must have a point for decimals)" if self.delimiter == "," else ""

    def find(self, pattern: str) -> list[int]:
        """The columns whose names match."""
        return [index for index, name in enumerate(self.header) if re.search(pattern, name, re.IGNORECASE)]

    def holds_numbers(self, column: int) -> bool:
        return any(map(_NUMBER.fullmatch, self.columns[column]))

    def numbers(self, column: int) -> NDArray[np.float64]:
        cells = self.columns[column]
        text = "\n".join(cells).replace("−", "-")
        for mark, name in ((",", "comma"), (".", "point")):
            if mark in text and not self._marks_decimals(mark, cells):
                row = next(row for row, cell in enumerate(cells) if mark in cell)
                raise self.error(
                    row,
                    f"the {name} in {cells[row]!r} could mark decimals or thousands: "
                    "save it with commas between columns, points for decimals and no marks for thousands",
                )
        texts = text.replace(",", ".").split("\n")
        try:
            values = np.array(texts, dtype=np.float64)
        except ValueError:
            values = np.array([float(cell) if _NUMBER.fullmatch(cell) else np.nan for cell in texts])
        if not np.isfinite(values).all():
            row = int(np.argmin(np.isfinite(values)))
            raise self.error(row, f"{cells[row]!r} is not a number" if cells[row] else "a value is missing")
        return values

    def _marks_decimals(self, mark: str, cells: tuple[str, ...]) -> bool:
        """Whether something in the table shows that 1,234 (or 1.234) in `cells` is not over a thousand."""
        if mark == "," and (self.delimiter == "," or any("." in cell for cell in cells)):
            return False
        # A cell that is no number at all gets its own refusal.
        if mark in self._decimal_marks or not any(map(_GROUPED[mark].fullmatch, cells)):
            return True
        whole = [abs(int(cell)) for cell in cells if re.fullmatch(r"[-+]?\d{1,9}", cell)]
        if self._suggests_decimal_commas:
            return mark == "," and not whole
        if mark == "," or "," in self._decimal_marks:
            return False
        # A point marks decimals, unless the column then falls from 999 to 1.000.
        pointed = [
            abs(int(cell.split(".")[0].lstrip("−"))) for cell in cells if _GROUPED["."].fullmatch(cell)
        ]
        return not pointed or max(whole, default=0) <= 10 * max(pointed)

    @cached_property
    def _suggests_decimal_commas(self) -> bool:
        """Semicolons do, if some number has a comma, or if even the times or greys look like 1.000."""
        return self.delimiter == ";" and (
            any("," in cell and _NUMBER.fullmatch(cell) for column in self.columns for cell in column)
            or all(any(map(_GROUPED["."].fullmatch, column)) for column in self.columns)
        )

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that stand, in some number of the table, where no separator of thousands could."""
        return {
            mark
            for mark, grouped in _GROUPED.items()
            for column in self.columns
            if mark in "".join(column)
            and any(
                mark in cell and _NUMBER.fullmatch(cell) and not grouped.fullmatch(cell) for cell in column
            )
        }

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {problem}{encoding_advice(problem)}")


def encoding_advice(text: str) -> str:
    """For a refusal that quotes `text`, in case what is wrong with it is bytes that could not be decoded."""
    return " (the file's encoding is not UTF-8: save it as UTF-8)" if "\ufffd" in text else ""


def read_text(path: Path) -> str:
    with reading(path, "a text file"):
        if path.stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is over the limit for text files, {MAX_TEXT_BYTES // 2**20} MiB")
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} holds binary data or UTF-16: a table must be plain text, saved as UTF-8")
    return text


def read_table(path: Path, delimiter: str | None = None) -> TextTable:
    """Read rows of values parted by tabs, semicolons, commas or spaces, below any titles and header."""
    text = read_text(path)
    lines = text.splitlines()
    delimiter = delimiter or _delimiter(lines)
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
    if width * len(body) > MAX_TABLE_CELLS:
        raise InputError(
            f"{path} has {len(body):,} rows of up to {width:,} cells; the limit is {MAX_TABLE_CELLS:,} cells"
        )
    _check_widths(path, body, titles)
    columns = list(zip(*(cells + [""] * (width - len(cells)) for cells in body.values()), strict=True))
    header = _header([_names(cells, delimiter) for cells in titles[-2:]], width, delimiter)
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
        return [word.strip('"') for word in line.split()]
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
    while index and _starts_like(rows[numbers[index - 1]], rows[numbers[index]]):
        index -= 1
    if index > 1 and _damaged(*(rows[number] for number in numbers[index - 2 : index + 1])):
        index -= 1
    return numbers[index]


def _starts_like(cells: list[str], below: list[str]) -> bool:
    """Whether a row starts with a number, or with a date or a time in the form that the row below has."""
    forms = {re.sub(r"\d+", "0", _lead(row)) for row in (cells, below)}
    return len(forms) == 1 or _NUMBER.fullmatch(_lead(cells)) is not None


def _damaged(above: list[str], cells: list[str], below: list[str]) -> bool:
    """Whether `cells` is a row of data with a bad first value, between the header and a good row."""
    aligned = len(above) == len(cells) == len(below) and all(above) and not any(map(_is_value, above))
    return aligned and all(map(_NUMBER.fullmatch, cells[1:])) and len(cells) > 1


def _check_widths(path: Path, body: dict[int, list[str]], titles: list[list[str]]) -> None:
    """A comma inside a number parts it in two, which leaves its row longer than the first."""
    first = next(iter(body.values()))
    width = max(map(len, [first, *titles[-1:]]))
    for number, cells in body.items():
        if len(first) > 1 and len(cells) > width and _NUMBER.fullmatch(cells[width]):
            raise InputError(
                f"{path}, line {number}: {len(cells)} values, but line {next(iter(body))} has {len(first)}. "
                "A value is missing there, or a number here holds a separator of thousands or decimals"
            )


def _names(cells: list[str], delimiter: str) -> list[str]:
    """Mend names that were parted at their brackets: "Phase (rad, wrapped)", or "Time (s)" among spaces."""
    names = [cells[0].lstrip("#% ")]
    for cell in cells[1:]:
        is_open = len(re.findall(r"[(\[]", names[-1])) > len(re.findall(r"[)\]]", names[-1]))
        is_unit = cell.startswith(("(", "[")) and not names[-1].endswith((")", "]"))
        if is_open or (delimiter == " " and (is_unit or not names[-1])):
            names[-1] = f"{names[-1]}{delimiter}{cell}".strip()
        else:
            names.append(cell)
    return names


def _header(titles: list[list[str]], width: int, delimiter: str) -> list[str]:
    """The last row above the data, if it names every column. A row of units joins the names above it."""
    # Among spaces, a row of more words than there are columns is a sentence.
    named = [cells for cells in titles if len(cells) == width or (len(cells) > width and delimiter != " ")]
    if not named or named[-1] is not titles[-1]:
        return []
    if len(named) == 2 and all(len(cell) <= 3 or cell[0] + cell[-1] in ("()", "[]") for cell in named[1]):
        units = [cell.strip("()[]-") for cell in named[1]]
        return [f"{name} ({unit})" if unit else name for name, unit in zip(named[0], units, strict=False)][
            :width
        ]
    return named[-1][:width]
