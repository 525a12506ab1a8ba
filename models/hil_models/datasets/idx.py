"""The IDX format of MNIST and its relatives: a type byte, big-endian dimensions, then the values."""

import gzip
import math
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hil_devices.errors import InputError
from hil_models.reading import check_size, reading

GZIP_START = b"\x1f\x8b"
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: Path | str) -> NDArray:
    """The array in an IDX file, gzipped or not, exactly as stored."""
    path = Path(path)
    with (
        reading(path, "an IDX file") as start,
        gzip.open(path) if start.startswith(GZIP_START) else path.open("rb") as file,
    ):
        zeros, type_code, dimensions = struct.unpack(">HBB", file.read(4))
        if zeros or type_code not in _DTYPES:
            raise InputError(f"{path} is not an IDX file: it does not start with two zero bytes and a type")
        shape = struct.unpack(f">{dimensions}I", file.read(4 * dimensions))
        dtype = np.dtype(_DTYPES[type_code])
        check_size(path, shape, dtype)
        expected = math.prod(shape) * dtype.itemsize
        data = file.read(expected + 1)
    if len(data) < expected:
        raise InputError(
            f"{path} is truncated: shape {shape} needs {expected} bytes, and it holds {len(data)}"
        )
    if len(data) > expected:
        raise InputError(f"{path} holds more data than its header's shape, {shape}, accounts for")
    return np.frombuffer(data, dtype).reshape(shape).astype(dtype.newbyteorder("="))
