"""What every reader of users' files shares: checks before parsing, the size limit, and NumPy's formats."""

import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from hil_devices.errors import InputError

MAX_ARRAY_BYTES = 4 * 2**30

_PICKLE_STARTS = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_PICKLE_SUFFIXES = {".pkl", ".pickle", ".pt", ".pth", ".joblib"}
_PICKLE = "holds pickled Python objects, which can run code and are never loaded: save plain arrays instead"
# What NumPy, SciPy, h5py, tifffile and OpenCV raise on damaged bytes.
_PARSER_ERRORS = (
    OSError,
    ValueError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    tokenize.TokenError,
    struct.error,
    zlib.error,
    zipfile.BadZipFile,
    cv2.error,
)


@contextmanager
def reading(path: Path, form: str) -> Iterator[bytes]:
    """Refuse what cannot be data, yield the file's first bytes, and name the file in a parser's errors."""
    try:
        with path.open("rb") as file:
            start = file.read(128)
    except OSError as error:
        reason = "it is a folder" if path.is_dir() else error.strerror
        raise InputError(f"cannot open {path}: {reason}") from None
    if not start:
        raise InputError(f"{path} is empty")
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not the data: run `git lfs pull`")
    if start.startswith(_PICKLE_STARTS) or path.suffix.lower() in _PICKLE_SUFFIXES:
        raise InputError(f"{path} {_PICKLE}")
    try:
        yield start
    except InputError:
        raise
    except _PARSER_ERRORS as error:
        raise InputError(f"{path} is truncated, damaged or not {form}: {error}") from error


def check_size(path: Path | str, shape: Sequence[int], dtype: DTypeLike) -> None:
    """Refuse an array by its header, before any memory is taken."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size > MAX_ARRAY_BYTES:
        raise InputError(
            f"{path} needs an array of shape {tuple(shape)}, {size / 2**30:.1f} GiB; "
            f"the limit is {MAX_ARRAY_BYTES // 2**30} GiB"
        )


def read_npy(path: Path, stream: IO[bytes]) -> NDArray:
    """Read an NPY file, or one member of an NPZ file, from the start of `stream`."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(f"{path} {_PICKLE}")
    check_size(path, shape, dtype)
    stream.seek(0)
    return npy.read_array(stream)


def npz_names(path: Path) -> list[str]:
    with reading(path, "an NPZ file"), zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if any(member.endswith(".pkl") for member in members):
        raise InputError(f"{path} {_PICKLE}")
    return [member.removesuffix(".npy") for member in members if member.endswith(".npy")]


def read_npz(path: Path, name: str) -> NDArray:
    with reading(path, "an NPZ file"), zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as npy:
        return read_npy(path, npy)
