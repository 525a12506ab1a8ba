"""Transmission matrices [output, input], read and exported."""

from pathlib import Path

import numpy as np
import scipy.io
from numpy.typing import ArrayLike, NDArray

from devices.errors import InputError
from hil.files.arrays import ArrayFile, open_arrays, read_array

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


def read_matrix(path: Path | str, key: str | None = None) -> NDArray[np.complexfloating]:
    """A finite complex matrix from NPY, NPZ, MAT (v5 or v7.3) or HDF5, at its stored precision and scale."""
    file = open_arrays(Path(path))
    matrix = file.read(chosen_key(file, key)) if file else read_array(path, key)
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{path} holds an array of shape {matrix.shape}, not a matrix [output, input]")
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"{path}: the matrix holds {matrix[row, column]} at [{row}, {column}]")
    return np.ascontiguousarray(matrix, np.result_type(matrix, np.complex64))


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
