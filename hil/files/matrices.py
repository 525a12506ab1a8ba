"""Transmission matrices [output, input], read and exported."""

from pathlib import Path

import numpy as np
import scipy.io
from numpy.typing import ArrayLike, NDArray

from hil.files.arrays import ArrayFile, open_arrays
from hil.files.choices import ask
from hil.files.matrix_table import matrix_from_table
from hil.files.tables import read_table
from hil_devices.errors import InputError
from hil_models.reading import check_size

EXPORT_FORMAT = 1
_EXPORT_MARK = "optics_hil_format"
_EXPORT_KEY = "matrix"


def chosen_key(file: ArrayFile, key: str | None) -> str | None:
    """`key`, which in a file from `write_matrix` is by default the matrix."""
    if _EXPORT_MARK not in file.loaders:
        return key
    if (version := file.read(_EXPORT_MARK).item()) != EXPORT_FORMAT:
        raise InputError(
            f"{file.path} has matrix format {version}; this version reads format {EXPORT_FORMAT}"
        )
    return key or _EXPORT_KEY


def read_matrix(
    path: Path | str, key: str | None = None, index: int | None = None
) -> NDArray[np.complexfloating]:
    """A finite complex matrix from a file of arrays or a text table, at its stored precision and scale.

    Args:
        key: The array, if the file holds several.
        index: The matrix, counted from 0, if that array is a stack of them.
    """
    path = Path(path)
    if file := open_arrays(path, "matrix_key"):
        matrix = _unstacked(path, file.read(chosen_key(file, key)), index, "MAT" in file.form)
    elif key is not None:
        raise InputError(f"{path} is a text table, which has no array named {key!r}")
    else:
        matrix = _unstacked(path, matrix_from_table(read_table(path)), index, from_matlab=False)
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{path} holds an array of shape {matrix.shape}, not a matrix [output, input]")
    check_size(path, matrix.shape, np.result_type(matrix, np.complex64))
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"{path}: the matrix holds {matrix[row, column]} at [{row}, {column}]")
    return np.ascontiguousarray(matrix, np.result_type(matrix, np.complex64))


def _unstacked(path: Path, array: NDArray, index: int | None, from_matlab: bool) -> NDArray:
    """NumPy stacks along the first axis and MATLAB along the last. Square matrices show which it was."""
    if array.ndim != 3 or not array.size:
        if index and array.ndim == 2:
            raise InputError(f"{path} holds one matrix, so it has no matrix at index {index}")
        return array
    first, middle, last = array.shape
    stacked_last = from_matlab if (first == middle) == (middle == last) else first == middle
    stack = np.moveaxis(array, -1, 0) if stacked_last else array
    if index is None and len(stack) == 1:
        index = 0
    if index is None or not 0 <= index < len(stack):
        raise InputError(
            f"{path} holds {len(stack)} matrices of {stack.shape[1]}×{stack.shape[2]}: "
            + ask("index", [f"0 to {len(stack) - 1}"], "matrix_index")
        )
    return stack[index]


def read_modes(path: Path) -> dict[str, NDArray]:
    """`modes_in` and `modes_out`, each as [mode, pixel]."""
    file = open_arrays(path)
    modes: dict[str, NDArray] = {}
    for name in ("modes_in", "modes_out"):
        if file is None or name not in file.loaders:
            raise InputError(
                f"{path} has no array named {name}: a file of modes holds modes_in and modes_out"
            )
        array = file.read(name)
        if array.ndim < 2 or not np.isfinite(array).all() or not array.any():
            raise InputError(f"{path}: {name} must be [mode, pixel], finite, and not all zeros")
        modes[name] = array.reshape(len(array), -1)
    return modes


def write_matrix(path: Path | str, matrix: ArrayLike, **extras: ArrayLike) -> None:
    """Export as `matrix` in a new NPZ or MAT v5 file, chosen by the suffix, with `extras` beside it."""
    path = Path(path)
    if path.suffix.lower() not in (".npz", ".mat"):
        raise InputError(f"cannot export to {path}: name a .npz or .mat file")
    arrays: dict = {**extras, _EXPORT_KEY: np.asarray(matrix), _EXPORT_MARK: EXPORT_FORMAT}
    try:
        file = path.open("xb")
    except OSError as error:
        raise InputError(f"cannot export to {path}: {error.strerror}") from None
    try:
        with file:
            if path.suffix.lower() == ".mat":
                scipy.io.savemat(file, arrays)
            else:
                np.savez(file, **arrays)
    except BaseException:
        path.unlink()
        raise
