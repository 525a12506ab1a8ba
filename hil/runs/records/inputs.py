"""The files that a bench names travel with its record, so that a replay needs nothing from the lab's disk."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

from hil.benchfile import BenchFile, load_bench
from hil.benchfile.loading import Overrides, bench_from_table
from hil.runs.records.store import Record
from hil_models.datasets.companions import companions

MAX_INPUT_BYTES = 64 * 2**20
_NEVER_COPIED = ("driver", "name", "kind", "data")  # a data set is large, and often several files


def map_texts(table: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """A copy of a bench's table, with each text that may name a file passed through `change`."""

    def mapped(key: str, value: Any) -> Any:
        if key in _NEVER_COPIED:
            return value
        if isinstance(value, Mapping):
            return map_texts(value, change)
        if isinstance(value, list | tuple):
            return [mapped(key, item) for item in value]
        return change(value) if isinstance(value, str) else value

    return {key: mapped(key, value) for key, value in table.items()}


def named_files(table: Mapping[str, Any], folder: Path) -> dict[str, Path]:
    """The files that a table names, by the text that names them. A set of several files is left out."""
    found = {}

    def note(text: str) -> str:
        path = folder / Path(text).expanduser()
        # A bare word is a choice or a device's name, even if some file is called the same.
        is_path = bool(path.suffix) or len(PureWindowsPath(text).parts) > 1
        if (
            is_path
            and path.is_file()
            and path.stat().st_size <= MAX_INPUT_BYTES
            and companions(path) == [path]
        ):
            found[text] = path
        return text

    map_texts(table, note)
    return found


@contextmanager
def recorded_setup(record: Record, overrides: Overrides) -> Iterator[tuple[BenchFile, dict[str, Any]]]:
    """The bench file and the scenario's options as they were, with their files in a temporary folder."""
    with TemporaryDirectory() as scratch:
        copies = {}
        for number, dataset in enumerate(record.file["inputs"].values()):
            text = dataset.attrs["path"]
            copies[text] = Path(scratch, str(number), PureWindowsPath(text).name)
            copies[text].parent.mkdir()
            copies[text].write_bytes(dataset[()].tobytes())
        bench = record.header["bench"]
        table, options = (
            map_texts(each, lambda text: str(copies.get(text, text)))
            for each in (bench["table"], record.header["options"])
        )
        file = bench_from_table(table, Path(bench["folder"]), bench["name"])
        for resumption in record.header.get("resumed", []):
            file = load_bench(file, resumption["overrides"])
        yield load_bench(file, overrides), options
