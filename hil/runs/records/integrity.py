"""Finds damage in a record before anything in it is believed. HDF5 itself checks none of the data."""

import io
import json
import math
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from hil_devices.errors import InputError

CHECKSUM = "crc32"
"""The attribute of a dataset that holds the CRC-32 of its bytes."""

_STAMPED = "checksums"
_OURS = ("header", "inputs", "commands", "frames", "calibration", "result", "interruptions")
_REQUIRED = ("header", "inputs", "commands", "frames")
_TEXTS = ("header", "result/summary", "result/exhibits")
_BLOCK_BYTES = 2**24
_SECTOR = bytes(512)
_HEAP_START = b"GCOL\1\0\0\0"
_HEAP_ENTRY = struct.Struct(
    "<H6xQ"
)  # an entry's number and size. The heap's own head has its size there too.


class GuardedFile(io.FileIO):
    """HDF5 keeps texts in heaps, and loops for ever on a blank entry. So each is checked as it is read."""

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        if self.read(len(_HEAP_START)) == _HEAP_START:
            end = min(start + int.from_bytes(self.read(8), "little"), os.fstat(self.fileno()).st_size)
            while self.tell() + _HEAP_ENTRY.size <= end:
                number, size = _HEAP_ENTRY.unpack(self.read(_HEAP_ENTRY.size))
                if not number and not size:
                    raise ValueError("a part of its texts is blank")
                # Entry 0 is the free space at the end. The others are padded to eight bytes.
                self.seek(min(self.tell() + size + -size % 8, end) if number else end)
        self.seek(start)
        return super().readinto(buffer)


def stamp(file: h5py.File) -> None:
    """Give a checksum to each dataset that has none yet."""
    file.attrs.modify(_STAMPED, 1)
    for dataset in _datasets(file):
        if CHECKSUM not in dataset.attrs:
            dataset.attrs[CHECKSUM] = np.int64(_checksum(dataset))


def extend(dataset: h5py.Dataset, rows: NDArray) -> None:
    """Carry a dataset's checksum on over the `rows` that were added to it."""
    added = np.ascontiguousarray(rows, dataset.dtype)
    dataset.attrs.modify(CHECKSUM, zlib.crc32(added.data, int(dataset.attrs[CHECKSUM])))


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    """h5py raises any of these when a file's structure is broken."""
    try:
        yield
    except InputError:
        raise
    except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is truncated or damaged, and was left as it is: {error}. Restore the record from a copy"
        ) from None


def verify(file: h5py.File) -> None:
    """Read the whole record, and raise a ValueError, or one of h5py's errors, if any of it is damaged."""
    if missing := [name for name in _REQUIRED if name not in file]:
        raise ValueError(f"it has no {missing[0]}")
    stamped = _STAMPED in file.attrs
    for dataset in _datasets(file):
        if not dataset.compression and dataset.id.get_storage_size() < dataset.nbytes:
            raise ValueError(f"a part of {dataset.name} is missing")
        if stamped and dataset.attrs.get(CHECKSUM) != _checksum(dataset):
            raise ValueError(f"{dataset.name} does not match its checksum")
    for copy in file["inputs"].values():
        if not copy.attrs["path"] or "\0" in copy.attrs["path"]:
            raise ValueError(f"{copy.name} has lost its name")
    if not stamped:
        _look_for_blanks(file)


def _look_for_blanks(file: h5py.File) -> None:
    """With no checksums, what can still be seen is a stretch of zeros where none can be."""
    for name in _TEXTS if "result" in file else _TEXTS[:1]:
        json.loads(file[name][()])
    if not all(block.all() for block in _blocks(file["commands"])):
        raise ValueError("a part of /commands is blank")
    for line in file["commands"][()].tobytes().splitlines():
        if b',{"frames":' in line and (reply := json.loads(line)[3])["count"] > 2:
            counters = file[reply["frames"]]["counters"][reply["start"] : reply["start"] + reply["count"]]
            if len(counters) < reply["count"] or np.sum(counters == 0) > 2:
                raise ValueError(f"a part of {reply['frames']}/counters is blank")
    for camera in file["frames"].values():
        for group in camera.values():
            if np.sum(group["times_s"][()] == 0) > 1:
                raise ValueError(f"a part of {group.name}/times_s is blank")
        # A camera with a black level never reads zero. One without reads it in most frames.
        frames = with_zeros = 0
        blank = False
        for block in (block for group in camera.values() for block in _blocks(group["pixels"])):
            frames += len(block)
            with_zeros += int(np.sum(~block.all(axis=(1, 2))))
            blank |= _SECTOR in block[block.any(axis=(1, 2))].tobytes()
        if blank and with_zeros <= frames / 2:
            raise ValueError(f"a part of {camera.name} is blank")


def _datasets(file: h5py.File) -> Iterator[h5py.Dataset]:
    """What a user adds beside the record's own groups is left alone."""
    items = [file[name] for name in file if name in _OURS or not name]
    while items:
        if isinstance(item := items.pop(), h5py.Group):
            items += [item[name] for name in item]
        else:
            yield item


def _blocks(dataset: h5py.Dataset) -> Iterator[NDArray]:
    if not dataset.shape:
        yield np.asarray(dataset[()])
        return
    rows = max(1, _BLOCK_BYTES // max(1, math.prod(dataset.shape[1:]) * dataset.dtype.itemsize))
    for start in range(0, len(dataset), rows):
        yield dataset[start : start + rows]


def _checksum(dataset: h5py.Dataset) -> int:
    value = 0
    for block in _blocks(dataset):
        value = zlib.crc32(block.tobytes(), value)
    return value
