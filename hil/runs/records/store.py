"""The HDF5 file of a run. docs/records.md gives its layout."""

import copy
import io
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import h5py
import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from hil.runs.records import integrity
from hil.runs.records.journal import JournalledFile, recover
from hil_devices.contracts import Frames
from hil_devices.errors import InputError, RecordError
from hil_models.reading import reading

FORMAT = 2
"""Format 1 is the same, but for `result/steps` and its arrays."""
FILE_NAME = "run.h5"

_LAYOUT = ("earliest", "v108")  # later superblocks carry an "open" flag, which a killed writer leaves set
_CHUNK_BYTES = 2**16
_READ_BYTES = 2**20
_COMMANDS = "/commands"
_FRAME_FIELDS = ("pixels", "counters", "times_s")
_SINGLES_WAIT_S = 0.25
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Record:
    def __init__(self, path: Path, file: h5py.File) -> None:
        self.path, self.file = path, file
        self.header: dict[str, Any] = json.loads(file["header"][()])
        self._datasets: dict[str, h5py.Dataset] = {}

    def _dataset(self, name: str) -> h5py.Dataset:
        if name not in self._datasets:
            self._datasets[name] = self.file[name]
        return self._datasets[name]

    def lines(self) -> Iterator[bytes]:
        """Each command as JSON: [device, method, arguments, reply]."""
        commands, rest = self._dataset(_COMMANDS), b""
        for start in range(0, len(commands), _READ_BYTES):
            *lines, rest = (rest + commands[start : start + _READ_BYTES].tobytes()).split(b"\n")
            yield from lines

    def frames(self, reply: Mapping[str, Any]) -> Frames:
        rows = slice(reply["start"], reply["start"] + reply["count"])
        pixels, counters, times_s = (
            self._dataset(f"{reply['frames']}/{field}")[rows] for field in _FRAME_FIELDS
        )
        return Frames(pixels, counters, times_s, reply["bits"])

    def frame_counts(self) -> dict[str, int]:
        """How many frames each group holds. There is a group for each camera and size of window."""
        cameras = self.file["frames"].values()
        return {group.name: len(group["pixels"]) for camera in cameras for group in camera.values()}


class RecordWriter(Record):
    """Gathers commands and frames, and adds them to the file in commits that land whole."""

    def __init__(self, path: Path, file: h5py.File, disk: JournalledFile) -> None:
        super().__init__(path, file)
        self._disk = disk
        self._counts = self.frame_counts()
        self._lines: list[str] = []
        self.position = 0
        """How many lines of commands the run has been through."""
        self._frames: dict[str, list[Frames]] = {}
        self._committed_s = time.monotonic()
        self._failure: RecordError | None = None

    def add(self, command: list[Any], reply: Any) -> None:
        if isinstance(reply, Frames):
            size = "x".join(map(str, reply.pixels.shape[1:])) or "1"
            group = f"/frames/{quote(command[0], safe='')}/{size}"
            start = self._counts.get(group, 0)
            self._counts[group] = start + len(reply)
            self._frames.setdefault(group, []).append(copy.deepcopy(reply))  # the caller may change them
            reply = {"frames": group, "start": start, "count": len(reply), "bits": int(reply.bits)}
        self._lines.append(_encode([*command, reply]))
        self.position += 1

    def commit_soon(self) -> None:
        """For a loop of single readings, where a commit for each would cost more than the reading."""
        if time.monotonic() - self._committed_s > _SINGLES_WAIT_S:
            self.commit()

    def commit(self) -> None:
        if self._failure:
            raise self._failure
        # Stays set if anything cuts the commit short, since what is in memory is then half done.
        self._failure = RecordError(f"{self.path} was interrupted as it was written")
        for group, parts in self._frames.items():
            frames = Frames.join(parts)
            for field in _FRAME_FIELDS:
                self._append(f"{group}/{field}", getattr(frames, field))
        self._append(_COMMANDS, np.frombuffer("\n".join([*self._lines, ""]).encode(), np.uint8))
        self.file.flush()
        try:
            self._disk.commit()
        except OSError as error:
            self._failure = RecordError(
                f"cannot write {self.path}: {error.strerror}. Every finished chunk is kept: "
                f"make room, then `hil resume {self.path.parent}`"
            )
            raise self._failure from None
        self._lines, self._frames, self._failure, self._committed_s = [], {}, None, time.monotonic()

    def _append(self, name: str, rows: NDArray) -> None:
        if name not in self._datasets and name not in self.file:
            _growing(self.file, name, rows.shape[1:], rows.dtype)
        dataset = self._dataset(name)
        start = len(dataset)
        dataset.resize(start + len(rows), axis=0)
        dataset[start:] = rows
        integrity.extend(dataset, rows)

    def note_resumption(self, **details: Any) -> None:
        """Like any change, it reaches the disk only with the next commit."""
        when = datetime.now().astimezone().isoformat(timespec="seconds")
        self.header.setdefault("resumed", []).append({"at": when, **details})
        self.file["header"][()] = json.dumps(self.header, indent=1, default=str)
        self.file["header"].attrs.pop(integrity.CHECKSUM, None)
        integrity.stamp(self.file)

    def rewind(self, command_bytes: int, counts: Mapping[str, int]) -> None:
        """Go back to where the commands and frames had these lengths. What came after is set aside."""
        aside = self._set_aside("result", "calibration")
        lengths = {
            f"{group}/{field}": counts.get(group, 0) for group in self._counts for field in _FRAME_FIELDS
        }
        for name, length in {**lengths, _COMMANDS: command_bytes}.items():
            dataset = self._dataset(name)
            if length < len(dataset):
                self.file[aside + name] = dataset[length:]
                dataset.resize(length, axis=0)
                dataset.attrs.pop(integrity.CHECKSUM, None)
        integrity.stamp(self.file)
        self._counts = self.frame_counts()
        self.commit()

    def restart(self) -> None:
        """Set everything aside."""
        self._set_aside("result", "calibration", "commands", "frames")
        _lay_out(self.file)
        self._datasets, self._counts, self.position = {}, {}, 0
        self.commit()

    def _set_aside(self, *names: str) -> str:
        shelf = self.file.require_group("interruptions")
        aside = shelf.create_group(str(len(shelf) + 1)).name
        for name in names:
            if name in self.file:
                self.file.move(name, f"{aside}/{name}")
        return aside


def _growing(file: h5py.File, name: str, row_shape: tuple[int, ...], dtype: Any) -> None:
    rows = max(1, _CHUNK_BYTES // (int(np.prod(row_shape)) * np.dtype(dtype).itemsize)) if row_shape else 2048
    file.create_dataset(
        name,
        (0, *row_shape),
        dtype,
        maxshape=(None, *row_shape),
        chunks=(rows, *row_shape),
        fill_time="never",
    ).attrs[integrity.CHECKSUM] = 0


def _lay_out(file: h5py.File) -> None:
    file.create_group("frames")
    file.create_dataset(
        "commands", (0,), np.uint8, maxshape=(None,), chunks=(_CHUNK_BYTES,), fill_time="never"
    ).attrs[integrity.CHECKSUM] = 0


def create_record(folder: Path, header: Mapping[str, Any], inputs: Mapping[str, Path]) -> Path:
    """Write a record with no commands yet. It appears whole or not at all."""
    image = io.BytesIO()
    with h5py.File(image, "w", libver=_LAYOUT) as file:
        file.attrs["optics_hil_record"] = FORMAT
        file["header"] = json.dumps(header, indent=1, default=str)
        copies = file.create_group("inputs")
        for text, source in inputs.items():
            copies.create_dataset(str(len(copies)), data=np.fromfile(source, np.uint8)).attrs["path"] = text
        _lay_out(file)
        integrity.stamp(file)
    draft = folder / f"{FILE_NAME}.new"
    try:
        draft.write_bytes(image.getvalue())
        return draft.replace(folder / FILE_NAME)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise RecordError(f"cannot write {folder / FILE_NAME}: {error.strerror}") from None


def find_record(place: Path | str) -> Path:
    """The record in a run's folder, or the file itself."""
    path = Path(place) / FILE_NAME if Path(place).is_dir() else Path(place)
    if not path.exists():
        raise InputError(f"there is no run record at {path}")
    return path


@contextmanager
def open_record(place: Path | str) -> Iterator[Record]:
    path = find_record(place)
    with ExitStack() as stack:
        # Only a run that is under way, or was killed, leaves anything beside its record.
        if any(path.with_name(f"{path.name}.{leftover}").exists() for leftover in ("lock", "journal")):
            stack.enter_context(_locked(path))
            recover(path)
        with reading(path, "a run record"), integrity.naming_damage(path):
            file = stack.enter_context(h5py.File(stack.enter_context(integrity.GuardedFile(path))))
            if "optics_hil_record" not in file.attrs:
                raise InputError(f"{path} is an HDF5 file, but not a run record")
            if (version := file.attrs["optics_hil_record"]) not in range(1, FORMAT + 1):
                raise InputError(f"{path} has record format {version}; this version reads 1 to {FORMAT}")
            integrity.verify(file)
            record = Record(path, file)
        yield record


@contextmanager
def open_writer(path: Path, sync: bool) -> Iterator[RecordWriter]:
    """Whatever is not committed at the end is dropped."""
    with (
        _locked(path),
        JournalledFile(path, sync) as disk,
        h5py.File(disk, "r+", libver=_LAYOUT, rdcc_nbytes=0) as file,
    ):
        yield RecordWriter(path, file, disk)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    lock_path = path.with_name(f"{path.name}.lock")
    lock = FileLock(lock_path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"{path} is in use by a run that is still going") from None
    try:
        yield
    finally:
        lock.release()
        lock_path.unlink(missing_ok=True)
