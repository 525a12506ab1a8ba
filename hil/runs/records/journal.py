"""A file whose changes land whole or not at all.

HDF5 rewrites its indexes in place, so a kill or a full disk halfway through a flush can spoil all that came
before. Here h5py writes to memory, and `commit` moves the changes to disk in an order that is safe to cut.
"""

import io
import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_PATCH_HEAD = struct.Struct("<QQ")


class JournalledFile(io.RawIOBase):
    def __init__(self, path: Path, sync: bool) -> None:
        """With `sync`, a commit waits for the disk, and so also survives a power cut."""
        recover(path)
        self._path, self._sync = path, sync
        self._disk = path.open("r+b", buffering=0)
        self._committed = self._disk.seek(0, os.SEEK_END)
        self._tail = bytearray()
        self._patches: list[tuple[int, bytes]] = []
        self._position = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._committed + len(self._tail))[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        """Only ever grows: HDF5 ignores what lies past its own end. Real zeros reserve the disk's blocks."""
        size = self._position if size is None else size
        self._tail += bytes(max(0, size - self._committed - len(self._tail)))
        return size

    def write(self, buffer: Any) -> int:
        data = memoryview(buffer).cast("B")
        inside = min(max(self._committed - self._position, 0), len(data))
        if inside:
            self._patches.append((self._position, bytes(data[:inside])))
        if inside < len(data):
            self.truncate(self._position)
            start = self._position + inside - self._committed
            self._tail[start : start + len(data) - inside] = data[inside:]
        self._position += len(data)
        return len(data)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        start, stop = self._position, self._position + len(view)
        self._disk.seek(start)
        view[:] = self._disk.read(len(view)).ljust(len(view), b"\0")
        changes: list[tuple[int, bytes | bytearray]] = [*self._patches, (self._committed, self._tail)]
        for offset, data in changes:
            low, high = max(start, offset), min(stop, offset + len(data))
            if low < high:
                view[low - start : high - start] = data[low - offset : high - offset]
        self._position = stop
        return len(view)

    def commit(self) -> None:
        """Append what nothing points to yet, journal the changes in place, then make them.

        Only the first two steps need new space, and until the last the file is as it was.
        """
        _write_at(self._disk, [(self._committed, self._tail)], self._sync)
        entries = b"".join(_PATCH_HEAD.pack(offset, len(data)) + data for offset, data in self._patches)
        with _journal(self._path).open("wb", buffering=0) as journal:
            _write_at(journal, [(0, entries + _checksum(entries))], self._sync)
        _write_at(self._disk, self._patches, self._sync)
        _journal(self._path).unlink()
        self._committed += len(self._tail)
        self._tail, self._patches = bytearray(), []

    def close(self) -> None:
        """Drop what was not committed."""
        if not self.closed:
            super().close()
            self._disk.close()
            recover(self._path)


def recover(path: Path) -> None:
    """Finish a commit that was cut after its journal was whole, and forget one that was cut before."""
    journal = _journal(path)
    if not journal.exists():
        return
    content = journal.read_bytes()
    if content[-4:] == _checksum(content[:-4]):
        with path.open("r+b", buffering=0) as file:
            _write_at(file, list(_patches(content[:-4])), sync=True)
    journal.unlink()


def _journal(path: Path) -> Path:
    return path.with_name(f"{path.name}.journal")


def _checksum(entries: bytes) -> bytes:
    return struct.pack("<I", zlib.crc32(entries))


def _patches(entries: bytes) -> Iterator[tuple[int, bytes]]:
    stream = io.BytesIO(entries)
    while head := stream.read(_PATCH_HEAD.size):
        offset, length = _PATCH_HEAD.unpack(head)
        yield offset, stream.read(length)


def _write_at(file: io.FileIO, pieces: list[tuple[int, Any]], sync: bool) -> None:
    for offset, data in pieces:
        file.seek(offset)
        done = 0
        while done < len(data):
            done += file.write(memoryview(data)[done:])
    if sync:
        os.fsync(file.fileno())
