"""Power against time, as Thorlabs' Optical Power Monitor logs it, or as two plain columns."""

import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hil.files.choices import ask
from hil.files.tables import TextTable, encoding_advice, read_table
from hil.files.units import unit_of
from hil_devices.errors import InputError

_WATTS = {"w": 1.0, "watt": 1.0, "watts": 1.0, "mw": 1e-3, "uw": 1e-6, "nw": 1e-9, "pw": 1e-12}
_DBM = {"dbm": 1e-3}
_SECONDS = {
    **dict.fromkeys(["ms", "msec", "milliseconds"], 1e-3),
    **dict.fromkeys(["s", "sec", "secs", "seconds"], 1.0),
    **dict.fromkeys(["min", "mins", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hours"], 3600.0),
}
_OVERRANGE = 1e30  # SCPI instruments log 9.9E37
_CLOCK = re.compile(r"(\d{1,2}):(\d\d):(\d\d(?:[.,]\d+)?)\s*([AP]M)?$", re.IGNORECASE)
_DATE = re.compile(r"(\d+)[-/.](\d+)[-/.](\d+)")
_DAY_S = 86400


@dataclass(frozen=True)
class PowerLog:
    path: Path
    times_s: NDArray[np.float64]
    """From the first sample."""
    power_w: NDArray[np.float64]
    """As logged: a meter's zero offset can make readings negative."""
    wavelength_m: float | None
    """What the meter was set to, if the log says."""

    def relative_power(self) -> NDArray[np.float64]:
        """Each sample over the mean, with negative readings as darkness: a laser's drift."""
        light = self.power_w.clip(0)
        if not light.any():
            raise InputError(f"{self.path} holds no positive power, so it cannot describe a laser")
        return light / light.mean()


def read_power_log(path: Path | str, key: str | None = None) -> PowerLog:
    """`key` names the power column, if there are several."""
    return log_from_table(read_table(Path(path)), key)


def is_power_log(table: TextTable) -> bool:
    return bool(table.find("time")) and not table.find("gr[ae]y")


def log_from_table(table: TextTable, key: str | None) -> PowerLog:
    if not table.find("time") or not table.find("power"):
        raise InputError(
            f"{table.path} needs a header that names each column, a time and a power among them"
            + table.comma_advice
        )
    times_s = _times_s(table)
    if (np.diff(times_s) < 0).any():
        raise table.error(int(np.argmax(np.diff(times_s) < 0)) + 1, "the time goes backwards")
    if len(times_s) > 1 and times_s[-1] == times_s[0]:
        raise table.error(-1, "the time is still that of the first row")
    power_w = _power_w(table, key)
    # Cutting "1.3E-05" leaves a valid number, thousands of times too large.
    if table.ends_mid_line and len(power_w) > 1 and abs(power_w[-1]) > 10 * np.abs(power_w[:-1]).max():
        raise table.error(-1, "the file is truncated in the middle of a number")
    setting = re.search(r"wavelength\D*(\d+(?:[.,]\d+)?)\s*nm", "\n".join(table.preamble), re.IGNORECASE)
    wavelength_m = float(setting[1].replace(",", ".")) / 1e9 if setting else None
    return PowerLog(table.path, times_s - times_s[0], power_w, wavelength_m)


def _power_w(table: TextTable, key: str | None) -> NDArray[np.float64]:
    columns = table.find("power" if key is None else f"^{re.escape(key)}$")
    if len(columns) != 1:
        names = [table.header[index] for index in table.find("power")]
        raise InputError(f"{table.path} needs one power column: {ask('key', names, 'power_log_key')}")
    name, values = table.header[columns[0]], table.numbers(columns[0])
    if (overrange := np.abs(values) > _OVERRANGE).any():
        row = int(np.argmax(overrange))
        raise table.error(row, f"{values[row]:g} is a meter's sign for a reading out of range")
    if reference_w := unit_of(name, _DBM):
        return reference_w * 10 ** (values / 10)
    if watts := unit_of(name, _WATTS):
        return values * watts
    raise InputError(
        f"{table.path}: the column {name!r}{encoding_advice(name)} needs a unit: W, mW, uW, nW, pW or dBm"
    )


def _times_s(table: TextTable) -> NDArray[np.float64]:
    column = table.find("time")[0]
    if (seconds := unit_of(table.header[column], _SECONDS)) and not _CLOCK.search(table.columns[column][0]):
        return table.numbers(column) * seconds
    times_s = np.empty(len(table.lines))
    for row, cell in enumerate(table.columns[column]):
        clock = _CLOCK.search(cell)
        if not clock:
            raise table.error(row, f"{cell!r} is not hh:mm:ss, and its column has no unit (s, ms, min or h)")
        hours = int(clock[1]) % 12 + 12 * (clock[4].upper() == "PM") if clock[4] else int(clock[1])
        times_s[row] = 3600 * hours + 60 * int(clock[2]) + float(clock[3].replace(",", "."))
    date_column = (table.find("date") or [column])[0]
    if date_column == column and not _DATE.match(table.columns[column][0]):
        return np.unwrap(times_s, period=_DAY_S)
    return times_s + _DAY_S * _days(table, date_column)


def _days(table: TextTable, column: int) -> NDArray[np.int64]:
    """The date matters only if it changes, and then the header must say whether month or day comes first."""
    dates = [_CLOCK.sub("", cell).strip(" T") for cell in table.columns[column]]
    distinct = list(dict.fromkeys(dates))
    if len(distinct) == 1:
        return np.zeros(len(dates), np.int64)
    declared = re.search(r"(mm)\W+dd|dd\W+mm", table.header[column], re.IGNORECASE)
    ordinals = {}
    for text in distinct:
        parts = _DATE.fullmatch(text)
        first, second, third = map(int, parts.groups()) if parts else (0, 0, 0)
        if parts and first < 1000 and not declared:
            raise table.error(dates.index(text), f"{text!r} is ambiguous: add MM/dd or dd/MM to the header")
        month, day = (first, second) if declared and declared[1] else (second, first)
        try:
            ordinals[text] = (
                date(first, second, third) if first >= 1000 else date(third, month, day)
            ).toordinal()
        except ValueError:
            raise table.error(dates.index(text), f"{text!r} is no date of {table.header[column]!r}") from None
    return np.array([ordinals[text] - ordinals[dates[0]] for text in dates])
