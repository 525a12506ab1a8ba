"""What is particular to MAT files: which variables are numbers, and fields inside structs."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
from numpy.typing import NDArray

from hil_models.reading import check_size

_NUMERIC = {"double", "single", "logical"} | {f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}


def is_numeric(name: str, dataset: h5py.Dataset) -> bool:
    """Version 7.3 also stores text, objects and empty arrays as integers."""
    matlab_class = np.bytes_(dataset.attrs.get("MATLAB_class", "")).decode()
    return matlab_class in _NUMERIC and not name.startswith("#") and "MATLAB_empty" not in dataset.attrs


def list_v5(path: Path) -> dict[str, Callable[[], NDArray]]:
    loaders: dict[str, Callable[[], NDArray]] = {}
    for name, shape, matlab_class in _call(scipy.io.whosmat, path):
        if matlab_class in _NUMERIC:
            loaders[name] = partial(_variable, path, name, shape)
        elif matlab_class == "struct":
            for field, array in _fields(name, _variable(path, name, shape)):
                loaders[field] = partial(np.asarray, array)
    return loaders


def _variable(path: Path, name: str, shape: tuple[int, ...]) -> NDArray:
    check_size(path, shape, np.float64)
    return _call(partial(scipy.io.loadmat, variable_names=[name]), path)[name]


def _call(read: Callable[[str], Any], path: Path) -> Any:
    try:
        return read(str(path))
    except scipy.io.matlab.MatReadError as error:
        raise ValueError(error) from error


def _fields(name: str, value: object) -> Iterator[tuple[str, NDArray]]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", value[field].item())
    elif value.dtype.kind in "buifc":
        yield name, value
