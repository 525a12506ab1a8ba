"""Curves against grey level: vendors' lookup tables, phase curves and grating sweeps."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from hil.files.arrays import open_arrays
from hil.files.choices import ask
from hil.files.gamma_checks import check_response
from hil.files.tables import TextTable, encoding_advice, read_table
from hil.files.units import unit_of
from hil_devices.codecs import CODE_COUNTS
from hil_devices.errors import InputError
from hil_devices.kinds.slm import CurveKind

RADIANS_PER_UNIT = {"phase-rad": 1.0, "phase-pi": np.pi, "phase-deg": np.pi / 180, "phase-waves": 2 * np.pi}
PHASE_UNITS: dict[str, CurveKind] = {
    **dict.fromkeys(["rad", "rads", "radian", "radians"], "phase-rad"),
    **dict.fromkeys(["pi", "pirad", "piradians", "radpi"], "phase-pi"),
    **dict.fromkeys(["deg", "degs", "degree", "degrees", "°"], "phase-deg"),
    **dict.fromkeys(["2pi", "2pirad", "2piradians"], "phase-waves"),
    **dict.fromkeys(["waves", "turns", "cycles", "λ", "lambda"], "phase-waves"),
}

_PHASE_WORDS, _POWER_WORDS = "phase|retard", "power|intensity"
_DECIBELS = {"db": True, "dbm": True}
# The widest step between greys, as a share of the codes: in a coarse table, and as a hole in a finer one.
_MAX_STEP_SHARE, _MAX_HOLE_SHARE = 1 / 3, 1 / 8
_WRAP_SLACK_RAD = 0.3  # noise that was added after wrapping


@dataclass(frozen=True)
class Curve:
    path: Path
    kind: CurveKind
    greys: NDArray[np.float64]
    """Rising, from 0 to within one step of the last code."""
    values: NDArray[np.float64]
    """As the file gives them, except that a power in decibels is made linear."""
    kind_is_stated: bool = True
    """False for values with no label, which are taken as a sweep only if a grating's fringes fit them."""

    @property
    def codes(self) -> int:
        return _codes(self.greys)

    def phase_rad(self) -> NDArray[np.float64]:
        """The phase of every code, for a `GammaTable`."""
        if self.kind == "lut":
            raise InputError(
                f"{self.path} is a lookup table from grey to drive code, which holds no phase: "
                "load it in the vendor's software, and give a phase curve or a grating sweep here"
            )
        try:
            phase = self._phase_at_greys()
            check_response(self.greys, phase, self.codes)
        except InputError as error:
            if self.kind_is_stated:
                raise InputError(f"{self.path}, read as {self.kind}: {error}") from None
            raise InputError(
                f"{self.path} does not say what its values are. Read as a sweep: {error}. "
                f"If it is no sweep, {ask('kind', get_args(CurveKind), 'gamma_kind')}"
            ) from None
        codes = np.arange(self.codes)
        last_slope = (phase[-1] - phase[-2]) / (self.greys[-1] - self.greys[-2])
        return np.interp(codes, self.greys, phase) + last_slope * (codes - self.greys[-1]).clip(0)

    def _phase_at_greys(self) -> NDArray[np.float64]:
        if self.kind == "sweep":
            from hil_models.calibration.grating_sweep import (
                phase_from_sweep,  # SciPy's fitting tools are slow to import
            )

            return phase_from_sweep(self.greys, self.values)
        phase = self.values * RADIANS_PER_UNIT[self.kind]
        # Only values that turn back within one turn can be wrapped. Unwrapping others would hide a wrong
        # unit, or fold a coarse table's wide steps.
        turns_back = np.diff(phase).min() < 0 < np.diff(phase).max()
        return np.unwrap(phase) if turns_back and np.ptp(phase) <= 2 * np.pi + _WRAP_SLACK_RAD else phase


def read_curve(path: Path | str, kind: CurveKind | None = None, key: str | None = None) -> Curve:
    """Read grey and value columns, or one value a grey, from a text table or a file of arrays.

    Args:
        kind: What the values are. Needed for a phase whose name gives no unit.
        key: The array, or the name of the column of values, if there are several.
    """
    path = Path(path)
    if arrays := open_arrays(path, "gamma_key"):
        return _curve(path, _array_columns(path, arrays.read(key)), arrays.choose(key), kind)
    return curve_from_table(read_table(path), kind, key)


def read_gamma(
    path: Path | str, kind: CurveKind | None = None, key: str | None = None
) -> NDArray[np.float64]:
    """The phase of each of an SLM's codes, from a phase curve or a grating sweep."""
    return read_curve(path, kind, key).phase_rad()


def curve_from_table(table: TextTable, kind: CurveKind | None, key: str | None) -> Curve:
    if _is_one_column_of_decimals(table):
        table = read_table(table.path, delimiter=";")
    chosen = list(range(len(table.columns)))
    # A column such as "Power level (mW)" holds values, whatever else its name says.
    grey_columns = [
        index for index in table.find(r"gr[ae]y|\bGL\b|level") if not _names_values(table.header[index])
    ]
    if len(chosen) > 1 and grey_columns:
        others = [index for index in chosen if index != grey_columns[0] and table.header[index]]
        others = [index for index in others if table.holds_numbers(index)] or others
        chosen = [grey_columns[0], *others]
    elif table.header:  # leave out remarks
        chosen = [index for index in chosen if table.holds_numbers(index)] or chosen
    names = [table.header[index] for index in chosen[1:]] if table.header else []
    if key is not None:
        chosen = [chosen[0], *(index for index in table.find(f"^{re.escape(key)}$"))]
    if len(chosen) > 2 or (key is not None and len(chosen) != 2):
        advice = ask("key", names, "gamma_key") if names else f"keep grey and one value{table.comma_advice}"
        raise InputError(f"{table.path} has {len(table.columns)} columns: {advice}")
    # Without a header, the line above the data labels it only if it names the quantity.
    caption = table.caption if re.search(f"{_PHASE_WORDS}|{_POWER_WORDS}", table.caption.lower()) else ""
    label = table.header[chosen[-1]] if table.header else caption
    return _curve(table.path, [table.numbers(index) for index in chosen], label, kind)


def _names_values(name: str) -> bool:
    return bool(unit_of(name, PHASE_UNITS) or re.match(f"{_PHASE_WORDS}|{_POWER_WORDS}", name.lower()))


def _is_one_column_of_decimals(table: TextTable) -> bool:
    """A line such as 0,0051 is two whole numbers only if greys are among them, which would list the codes."""
    rows = len(table.lines)
    if table.delimiter != "," or len(table.columns) != 2 or rows not in CODE_COUNTS:
        return False
    if not all(re.fullmatch(r"[-−]?\d*([eE][-+]?\d+)?", cell) for column in table.columns for cell in column):
        return False
    codes = {str(code) for code in range(rows)}
    lists_codes = any(len(codes.intersection(column)) > 0.9 * rows for column in table.columns)
    return not lists_codes and not table.find(r"gr[ae]y")


def _array_columns(path: Path, array: NDArray) -> list[NDArray]:
    array = array.squeeze()
    if array.ndim == 2 and array.shape[1] == 2:
        array = array.T
    if array.dtype.kind == "c" or array.shape[:-1] not in ((), (2,)) or array.ndim == 0 or not array.size:
        raise InputError(
            f"{path} holds a {array.dtype} array of shape {array.shape}, not a curve against grey"
        )
    columns = np.atleast_2d(array)
    if len(missing := np.flatnonzero(~np.isfinite(columns).all(axis=0))):
        raise InputError(
            f"{path} holds NaN or infinity in {len(missing)} of its {columns.shape[1]} readings, "
            f"from number {missing[0]} to number {missing[-1]}"
        )
    return list(columns.astype(np.float64))


def _curve(path: Path, columns: list[NDArray], label: str, kind: CurveKind | None) -> Curve:
    if kind is not None and kind not in get_args(CurveKind):
        raise InputError(f"{kind!r} is not a kind of curve: choose from {', '.join(get_args(CurveKind))}")
    greys, values = _against_grey(path, columns, label)
    kind = kind or _stated_kind(path, label)
    if unit_of(label, _DECIBELS):
        values = 10 ** ((values - values.max()) / 10)
    if kind == "lut":
        if len(greys) != _codes(greys):
            raise InputError(f"{path} lists {len(greys)} greys, but a lookup table lists all {_codes(greys)}")
        if (wrong := (values % 1 != 0) | (values < 0) | (values >= 2**16)).any():
            raise InputError(
                f"{path}: {values[wrong][0]:g}, at grey {greys[wrong][0]:g}, is not a drive code"
            )
    return Curve(path, kind or "sweep", greys, values, kind_is_stated=kind is not None)


def _against_grey(path: Path, columns: list[NDArray], label: str) -> tuple[NDArray, NDArray]:
    """The greys in rising order, and their values."""
    values = columns[-1]
    if len(columns) == 1 and len(values) not in CODE_COUNTS:
        raise InputError(
            f"{path} has {len(values)} values under {label!r} and no grey column: "
            "it is truncated, or needs one"
        )
    if len(columns) == 1 and np.array_equal(values, np.arange(len(values))):
        raise InputError(f"{path} lists greys, but no values beside them")
    greys = columns[0] if len(columns) == 2 else np.arange(len(values), dtype=np.float64)
    if problem := _problem_with(np.sort(greys)):
        if not (values % 1).any() and not _problem_with(np.sort(values)):
            raise InputError(
                f"{path} has its greys in the second column, and {greys.min():g} to {greys.max():g} in the "
                "first. That layout, a phase or a value first and then its grey, is not read: "
                "put grey first, or name the columns, as in `phase (rad),grey`"
            )
        raise InputError(f"{path} {problem}")
    order = np.argsort(greys)
    return greys[order], values[order]


def _codes(greys: NDArray) -> int:
    return next((count for count in CODE_COUNTS if greys[-1] <= count), CODE_COUNTS[-1])


def _problem_with(greys: NDArray) -> str | None:
    steps, codes = np.diff(greys), _codes(greys)
    if len(greys) < 2 or greys[0] != 0 or greys[-1] > codes:
        return (
            f"has greys from {greys[0]:g} to {greys[-1]:g}: they must run from 0 to 255, 1023, 4095 or 65535"
        )
    if not steps.all():
        return f"lists grey {greys[np.argmin(steps)]:g} more than once"
    # A table may thin out gradually. A hole is far wider than the steps on both sides of it.
    beside = np.maximum(np.r_[0, steps[:-1]], np.r_[steps[1:], 0])
    gaps = steps > np.clip(3 * beside, _MAX_HOLE_SHARE * codes, _MAX_STEP_SHARE * codes)
    if gaps.any():
        widest = np.argmax(steps * gaps)
        return (
            f"has a gap: greys {greys[widest] + 1:g} to {greys[widest + 1] - 1:g} are missing, "
            "which is too many to interpolate"
        )
    if greys[-1] + steps[-1] < codes:
        return f"is truncated: its greys stop at {greys[-1]:g}, short of {codes - 1}"
    return None


def _stated_kind(path: Path, label: str) -> CurveKind | None:
    if kind := unit_of(label, PHASE_UNITS):
        return kind
    if path.suffix.lower() == ".lut":
        return "lut"
    if re.search(_POWER_WORDS, label, re.IGNORECASE):
        return "sweep"
    if re.search(_PHASE_WORDS, label, re.IGNORECASE):
        raise InputError(
            f"{path} gives no unit for its phase, or more than one, in {label!r}{encoding_advice(label)}: "
            + ask("kind", RADIANS_PER_UNIT, "gamma_kind")
        )
    return None
