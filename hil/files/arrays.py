"""Named arrays in NPY, NPZ, MAT, HDF5, TIFF, IDX and picture files, told apart by their first bytes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from hil.files import matlab, stacks
from hil.files.choices import ask
from hil_devices.errors import InputError
from hil_models.datasets.idx import GZIP_START, read_idx
from hil_models.picture_files import TIFF_STARTS, read_picture
from hil_models.reading import check_size, npz_names, read_npy, read_npz, reading

ONLY = "array"
"""The name of the array in a format that has no names."""
PICTURE = "a picture"


@dataclass(frozen=True)
class ArrayFile:
    path: Path
    form: str
    loaders: dict[str, Callable[[], NDArray]]
    setting: str | None = None
    """The bench file's key that chooses among the arrays, for a refusal to name."""

    def choose(self, key: str | None) -> str:
        names = list(self.loaders)
        if not names:
            raise InputError(f"{self.path} holds no numeric array")
        if key is None and len(names) == 1:
            return names[0]
        for name in names:
            if key is not None and name.replace("/", ".") == key.replace("/", ".").lstrip("."):
                return name
        problem = f"holds {len(names)} arrays" if key is None else f"has no array named {key!r}"
        raise InputError(f"{self.path} {problem}: {ask('key', names, self.setting)}")

    def read(self, key: str | None = None) -> NDArray:
        name = self.choose(key)
        with reading(self.path, self.form):
            array = self.loaders[name]()
        if array.dtype.kind not in "buifc":
            raise InputError(f"{self.path}: {name} holds {array.dtype}, not numbers")
        return array


def open_arrays(path: Path, setting: str | None = None) -> ArrayFile | None:
    """List a file's arrays. None means that it is in none of these formats, and so may be text."""
    with reading(path, "a file of arrays") as start:
        for starts, form, list_arrays in _FORMS:
            if start.startswith(starts):
                with reading(path, form):
                    return ArrayFile(path, form, list_arrays(path), setting)
    return None


def read_array(path: Path | str, key: str | None = None) -> NDArray:
    """One numeric array, with the axes that its author saw. `key` is needed if the file holds several."""
    file = open_arrays(Path(path))
    if file is None:
        raise InputError(f"{path} is not an NPY, NPZ, MAT, HDF5, TIFF, IDX, PNG, BMP or JPEG file")
    return file.read(key)


def _npy(path: Path) -> NDArray:
    with path.open("rb") as file:
        return read_npy(path, file)


def _npz(path: Path) -> dict[str, Callable[[], NDArray]]:
    return {name: partial(read_npz, path, name) for name in npz_names(path)}


def _hdf5(path: Path, from_matlab: bool = False) -> dict[str, Callable[[], NDArray]]:
    loaders: dict[str, Callable[[], NDArray]] = {}

    def load(name: str) -> NDArray:
        with h5py.File(path) as file:
            dataset = file[name]
            check_size(path, dataset.shape, dataset.dtype)
            array = np.asarray(dataset[()])
        if array.dtype.names:
            array = array["real"] + 1j * array["imag"]
        return array.T if from_matlab else array

    def visit(name: str, node: h5py.HLObject) -> None:
        if not isinstance(node, h5py.Dataset) or node.shape is None:
            return
        numeric = node.dtype.kind in "buifc" or node.dtype.names == ("real", "imag")
        if numeric and (not from_matlab or matlab.is_numeric(name, node)):
            loaders[name.replace("/", ".") if from_matlab else name] = partial(load, name)

    with h5py.File(path) as file:
        file.visititems(visit)
    return loaders


def _single(read: Callable[[Path], NDArray]) -> Callable[[Path], dict[str, Callable[[], NDArray]]]:
    return lambda path: {ONLY: partial(read, path)}


_FORMS: list[tuple[tuple[bytes, ...], str, Callable[[Path], dict[str, Callable[[], NDArray]]]]] = [
    ((b"\x93NUMPY",), "an NPY file", _single(_npy)),
    ((b"PK\x03\x04", b"PK\x05\x06"), "an NPZ file", _npz),
    ((b"MATLAB 7.3",), "a MAT v7.3 file", partial(_hdf5, from_matlab=True)),
    ((b"MATLAB 5.0",), "a MAT v5 file", matlab.list_v5),
    ((b"\x89HDF",), "an HDF5 file", _hdf5),
    (TIFF_STARTS, "a TIFF stack", _single(stacks.read_pages)),
    ((b"\x89PNG", b"BM", b"\xff\xd8\xff"), PICTURE, _single(read_picture)),
    ((GZIP_START, b"\0\0"), "an IDX file", _single(read_idx)),
]
