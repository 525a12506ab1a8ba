"""Curves against grey level: vendors' lookup tables, phase curves and grating sweeps."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from devices.errors import InputError
from hil.files.arrays import open_arrays
from hil.files.tables import TextTable, read_table

CurveKind = Literal["lut", "sweep", "phase-rad", "phase-pi", "phase-deg", "phase-waves"]

_RADIANS_PER_UNIT = {"phase-rad": 1.0, "phase-pi": np.pi, "phase-deg": np.pi / 180, "phase-waves": 2 * np.pi}
_UNIT_WORDS: dict[CurveKind, str] = {
    "phase-waves": r"2\s*\*?\s*(pi|π)|waves|turns|cycles",
    "phase-pi": r"(?<![a-z])pi(?![a-z])|π",
    "phase-deg": r"deg|°",
    "phase-rad": r"rad",
}


@dataclass(frozen=True)
class Curve:
    path: Path
    kind: CurveKind
    greys: NDArray[np.float64]
    """Rising, from 0 to within one step of the last code."""
    values: NDArray[np.float64]
    """As the file gives them."""

    @property
    def codes(self) -> int:
        return 256 if self.greys[-1] <= 256 else 1024

    def phase_rad(self) -> NDArray[np.float64]:
        """The phase of every code, for a `GammaTable`."""
        if self.kind == "lut":
            raise InputError(
                f"{self.path} is a lookup table from grey to drive code, which holds no phase: "
                "load it in the vendor's software, and give a phase curve or a grating sweep here"
            )
        if self.kind == "sweep":
            from models.grating_sweep import phase_from_sweep  # SciPy's signal tools are slow to import

            try:
                phase = phase_from_sweep(self.greys, self.values)
            except InputError as error:
                raise InputError(f"{self.path}: {error}") from None
        else:
            phase = np.unwrap(self.values * _RADIANS_PER_UNIT[self.kind])
        codes = np.arange(self.codes)
        last_slope = (phase[-1] - phase[-2]) / (self.greys[-1] - self.greys[-2])
        return np.interp(codes, self.greys, phase) + last_slope * (codes - self.greys[-1]).clip(0)


def read_curve(path: Path | str, kind: CurveKind | None = None, key: str | None = None) -> Curve:
    """Read grey and value columns, or one value a grey, from a text table or a file of arrays.

    Args:
        kind: What the values are. Needed if neither the header nor the curve's shape tells.
        key: The array, or the name of the column of values, if there are several.
    """
    path = Path(path)
    if arrays := open_arrays(path):
        return _curve(path, _array_columns(path, arrays.read(key)), arrays.choose(key), kind)
    return curve_from_table(read_table(path), kind, key)


def read_gamma(
    path: Path | str, kind: CurveKind | None = None, key: str | None = None
) -> NDArray[np.float64]:
    """The phase of each of an SLM's 256 or 1024 codes, from a phase curve or a grating sweep."""
    return read_curve(path, kind, key).phase_rad()


def curve_from_table(table: TextTable, kind: CurveKind | None, key: str | None) -> Curve:
    chosen = list(range(len(table.columns)))
    grey_columns = table.find(r"gr[ae]y|\bGL\b|level")
    if len(chosen) > 1 and grey_columns:
        others = [index for index in chosen if index != grey_columns[0] and table.header[index]]
        others = [index for index in others if table.holds_numbers(index)] or others
        chosen = [grey_columns[0], *others]
    if key is not None:
        chosen = [chosen[0], *(index for index in table.find(f"^{re.escape(key)}$"))]
    if len(chosen) > 2 or (key is not None and len(chosen) != 2):
        advice = f"choose a key from {', '.join(table.header)}" if table.header else "keep grey and one value"
        raise InputError(f"{table.path} has {len(table.columns)} columns: {advice}")
    label = table.header[chosen[-1]] if table.header else "".join(table.preamble[-1:])
    if "phase" not in label.lower() and len(table.header) <= 2:
        label = " ".join([*(line for line in table.preamble if "phase" in line.lower())][-1:]) or label
    return _curve(table.path, [table.numbers(index) for index in chosen], label, kind)


def _array_columns(path: Path, array: NDArray) -> list[NDArray]:
    array = array.squeeze()
    if array.ndim == 2 and array.shape[1] == 2:
        array = array.T
    if array.dtype.kind == "c" or array.shape[:-1] not in ((), (2,)) or array.ndim == 0:
        raise InputError(
            f"{path} holds a {array.dtype} array of shape {array.shape}, not a curve against grey"
        )
    if not np.isfinite(array).all():
        raise InputError(f"{path} holds NaN or infinity")
    return list(np.atleast_2d(array).astype(np.float64))


def _curve(path: Path, columns: list[NDArray], label: str, kind: CurveKind | None) -> Curve:
    values = columns[-1]
    if len(columns) == 1 and len(values) not in (256, 1024):
        raise InputError(f"{path} has {len(values)} values and no grey column: it is truncated, or needs one")
    if len(columns) == 1 and np.array_equal(values, np.arange(len(values))):
        raise InputError(f"{path} lists greys, but no values beside them")
    greys = columns[0] if len(columns) == 2 else np.arange(len(values), dtype=np.float64)
    order = np.argsort(greys, kind="stable")
    greys, values = greys[order], values[order]
    _check_greys(path, greys)
    if kind is not None and kind not in get_args(CurveKind):
        raise InputError(f"{kind!r} is not a kind of curve: choose from {', '.join(get_args(CurveKind))}")
    curve = Curve(path, kind or _infer_kind(path, values, label.lower()), greys, values)
    if curve.kind == "lut":
        if len(greys) != curve.codes:
            raise InputError(f"{path} is truncated: a lookup table has {curve.codes} rows, not {len(greys)}")
        if (wrong := (values % 1 != 0) | (values < 0) | (values >= 2**16)).any():
            raise InputError(
                f"{path}: {values[wrong][0]:g}, at grey {greys[wrong][0]:g}, is not a drive code"
            )
    return curve


def _check_greys(path: Path, greys: NDArray) -> None:
    steps = np.diff(greys)
    if len(greys) < 2 or greys[0] != 0 or greys[-1] > 1024:
        raise InputError(
            f"{path}: greys must run from 0 to 255 or 1023, not from {greys[0]:g} to {greys[-1]:g}"
        )
    if not steps.all():
        raise InputError(f"{path} lists grey {greys[np.argmin(steps)]:g} more than once")
    top = 255 if greys[-1] <= 256 else 1023
    if greys[-1] + steps[-1] <= top:
        raise InputError(f"{path} is truncated: its greys stop at {greys[-1]:g}, short of {top}")


def _infer_kind(path: Path, values: NDArray, label: str) -> CurveKind:
    if path.suffix.lower() == ".lut":
        return "lut"
    if "phase" in label:
        for kind, words in _UNIT_WORDS.items():
            if re.search(words, label):
                return kind
        raise InputError(
            f"{path} gives no unit for its phase: choose a kind from {', '.join(_RADIANS_PER_UNIT)}"
        )
    swing = np.ptp(values)
    retreat = min((np.maximum.accumulate(side) - side).max() for side in (values, -values))
    wraps = np.abs(np.diff(values)).max() > 0.75 * swing
    if re.search("power|intensity", label) or (retreat > 0.4 * swing and not wraps):
        return "sweep"
    raise InputError(
        f"{path} does not say what its values are: choose a kind from {', '.join(get_args(CurveKind))}"
    )
