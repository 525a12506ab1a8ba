"""What `hil inspect` says of a user's file: what was read, and what follows from it."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast, get_args

import h5py
import numpy as np
from numpy.typing import NDArray

from hil.files import emva, stacks
from hil.files.arrays import ONLY, PICTURE, ArrayFile, open_arrays
from hil.files.curves import Curve, curve_from_table, read_curve
from hil.files.flatness import flatness_from_table, read_flatness
from hil.files.matrices import chosen_key, read_matrix
from hil.files.matrix_table import holds_complex
from hil.files.power_log import PowerLog, is_power_log, log_from_table, read_power_log
from hil.files.tables import read_table, read_text
from hil_devices.codecs import CODE_COUNTS
from hil_devices.errors import InputError
from hil_devices.kinds.slm import CurveKind
from hil_models.calibration.photon_transfer import fit_photon_transfer
from hil_models.datasets import load_images
from hil_models.picture_files import read_levels

Facts = dict[str, Any]

KINDS = (*get_args(CurveKind), "flatness", "matrix", "power-log", "images")
_MAX_VALUES_SHOWN = 16
_MAX_SVD_SIDE = 2048
_MIN_FLATNESS_COLUMNS = 16


def describe(path: Path, kind: str | None = None, key: str | None = None, index: int | None = None) -> Facts:
    """Plain values, ready for JSON. `kind` overrides what the content suggests."""
    if kind is not None and kind not in KINDS:
        raise InputError(f"{kind!r} is not a kind of file: choose from {', '.join(KINDS)}")
    if index is not None and kind not in (None, "matrix"):
        raise InputError(f"an index chooses a matrix from a stack, so it does not go with the kind {kind!r}")
    if kind == "matrix" or index is not None:
        return _matrix(read_matrix(path, key, index))
    if (path / emva.DESCRIPTOR).is_file():
        return _emva(path)
    if kind == "images" or path.is_dir():
        return _images(path)
    if kind == "flatness":
        return _flatness(read_flatness(path, key=key))
    if kind == "power-log":
        return _power_log(read_power_log(path, key))
    if kind is not None:
        return _curve(read_curve(path, cast(CurveKind, kind), key))
    if arrays := open_arrays(path):
        return _stored_array(arrays, chosen_key(arrays, key))
    if emva.is_descriptor(read_text(path)):
        return _emva(path)
    table = read_table(path)
    if holds_complex(table):
        return _matrix(read_matrix(path, key))
    if is_power_log(table):
        return _power_log(log_from_table(table, key))
    if len(table.columns) >= _MIN_FLATNESS_COLUMNS and key is None:
        return _flatness(flatness_from_table(table))
    return _curve(curve_from_table(table, None, key))


def _array(array: NDArray) -> Facts:
    facts: Facts = {"shape": list(array.shape), "dtype": array.dtype.name}
    if array.dtype.kind in "bui":
        facts["sum"] = int(array.sum(dtype=object if array.itemsize == 8 else np.int64))
    else:
        facts["sum"] = _plain(array.sum(dtype=np.result_type(array, np.float64)).item())
        if not_finite := array.size - int(np.isfinite(array).sum()):
            facts["not_finite"] = not_finite
    if 0 < array.size <= _MAX_VALUES_SHOWN:
        facts["values"] = _plain(array.tolist())
    return facts


def _plain(value: Any) -> Any:
    """JSON has no complex numbers and no NaN."""
    if isinstance(value, complex):
        value = [value.real, value.imag]
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _stored_array(file: ArrayFile, key: str | None) -> Facts:
    name, array = file.choose(key), file.read(key)
    facts = {"kind": "array", "form": file.form.split(" ", 1)[1], **_array(array)}
    if name != ONLY:
        facts["key"] = name
    if "HDF5" in file.form:
        with h5py.File(file.path) as hdf5:
            facts["settings"] = {label: str(value) for label, value in hdf5[name].attrs.items()}
    if not array.size:
        facts["note"] = "the file is valid, and holds no frames"
    elif array.dtype.kind == "c" and array.ndim == 2 and "not_finite" not in facts:
        facts |= _matrix(array)
    elif array.dtype.kind == "c" and array.ndim == 3:
        facts["note"] = "a stack of matrices: choose one with `--index`, or `matrix_index` in a bench file"
    elif file.form == PICTURE:
        try:
            read_levels(file.path)
        except InputError as error:
            facts["note"] = f"shown as grey, which serves as an image but not as a measurement: {error}"
    elif "TIFF" in file.form and array.dtype.kind == "u":
        facts |= _depth(file.path, array)
    elif array.dtype.kind == "f" and array.shape in [(count,) for count in CODE_COUNTS]:
        try:
            facts |= _curve(read_curve(file.path, key=key))
        except InputError as error:
            facts["note"] = f"as a curve against grey: {error}"
    return facts


def _matrix(matrix: NDArray) -> Facts:
    facts: Facts = {"kind": "matrix", **_array(matrix), "frobenius_norm": float(np.linalg.norm(matrix))}
    facts["first_row_starts"] = _plain(matrix[0, :2].tolist())
    if max(matrix.shape) <= _MAX_SVD_SIDE:
        facts["condition_number"] = _plain(float(np.linalg.cond(matrix)))
    return facts


def _depth(path: Path, pixels: NDArray) -> Facts:
    used, unused_below = stacks.used_bits(pixels)
    facts: Facts = {"bits": stacks.declared_bits(path), "bits_used": used, "unused_low_bits": unused_below}
    if (sequel := path.with_stem(f"{path.stem}_1")).exists():
        facts["note"] = f"the stack may go on in {sequel.name}, which was not read"
    return facts


def _curve(curve: Curve) -> Facts:
    marks = (0, curve.codes // 2, curve.codes - 1)
    facts = {"kind": curve.kind, **_array(curve.values)}
    if curve.kind == "lut":
        facts["drive_code_at_grey"] = {str(grey): int(curve.values[grey]) for grey in marks}
        return facts | {"note": "grey to drive code, not phase"}
    phase_pi = curve.phase_rad() / np.pi
    travel = np.maximum.accumulate(np.abs(phase_pi - phase_pi[0]))
    return facts | {
        "phase_pi_at_grey": {str(grey): round(float(phase_pi[grey]), 6) for grey in marks},
        "grey_at_phase": {
            f"{half_turns}pi": int(np.argmin(np.abs(travel - half_turns)))
            for half_turns in range(1, min(int(travel[-1]), 8) + 1)
        },
        "decreasing_steps": int((np.diff(phase_pi) < 0).sum()),
    }


def _power_log(log: PowerLog) -> Facts:
    return {
        "kind": "power-log",
        **_array(log.power_w),
        "samples": len(log.power_w),
        "duration_s": round(float(log.times_s[-1]), 6),
        "mean_w": float(log.power_w.mean()),
        "negative_samples": int((log.power_w < 0).sum()),
        "wavelength_m": log.wavelength_m,
    }


def _flatness(phase_rad: NDArray) -> Facts:
    return {
        "kind": "flatness",
        **_array(phase_rad),
        "range_rad": [float(phase_rad.min()), float(phase_rad.max())],
    }


def _images(path: Path) -> Facts:
    test = load_images(path, "test")
    facts = {"kind": "images", "split": "test", **_array(test.images)}
    return facts | {"classes": None if test.labels is None else len(np.unique(test.labels))}


def _emva(path: Path) -> Facts:
    series = emva.read_emva(path)
    facts = {
        "kind": "emva-1288",
        "bits": series.bits,
        "shape": list(series.shape),
        "steps": len(series.steps),
    }
    return facts | asdict(fit_photon_transfer(series.steps))
