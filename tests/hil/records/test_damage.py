"""A damaged record is named as such by everything that reads it, and is left as it is."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

import hil
from hil.cli import app
from hil.runs.records.store import open_record

WITHOUT_CHECKSUMS = Path(__file__).with_name("format-1.h5")


def start_of(path, name):
    with h5py.File(path) as file:
        dataset = file[name]
        return dataset.id.get_chunk_info(0).byte_offset if dataset.chunks else dataset.id.get_offset()


def blanked(source, folder, start, length):
    content = bytearray(source.read_bytes())
    content[start : start + length] = bytes(len(content[start : start + length]))
    (folder / "run.h5").write_bytes(content)
    return content


@pytest.mark.parametrize("length", [4096, 8192])
@pytest.mark.parametrize("place", ["commands", "frames/camera/64x64/pixels", "result/arrays/0", "an index"])
def test_every_command_says_that_the_record_is_damaged(whole_run, tmp_path, place, length):
    whole = whole_run.folder / "run.h5"
    start = whole.read_bytes().rindex(b"TREE") if place == "an index" else start_of(whole, place)
    content = blanked(whole, tmp_path, start, length)
    for command in (["report"], ["replay"], ["resume"], ["report", str(whole)]):
        outcome = CliRunner().invoke(app, [*command, str(tmp_path)])
        assert outcome.exit_code == 2 and f"{tmp_path / 'run.h5'} is truncated or damaged" in outcome.output
    assert (tmp_path / "run.h5").read_bytes() == content
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("place", ["commands", "frames/camera/12x16/pixels", "frames/camera/12x16/times_s"])
def test_blanks_are_found_in_a_record_with_no_checksums(tmp_path, place):
    blanked(WITHOUT_CHECKSUMS, tmp_path, start_of(WITHOUT_CHECKSUMS, place) + 8, 512)
    with pytest.raises(hil.InputError, match=r"damaged.*is blank"), open_record(tmp_path):
        pass


def test_a_blank_heap_is_not_read_for_ever(tmp_path):
    blanked(WITHOUT_CHECKSUMS, tmp_path, WITHOUT_CHECKSUMS.read_bytes().index(b"GCOL") + 16, 512)
    with pytest.raises(hil.InputError, match="texts is blank"), open_record(tmp_path):
        pass


def test_a_users_own_notes_are_no_damage(whole_run, tmp_path):
    with h5py.File(shutil.copy(whole_run.folder / "run.h5", tmp_path), "r+") as file:
        file["notes"], file["frames"].attrs["sample"] = "realigned at noon", "B"
    with open_record(tmp_path) as record:
        assert sum(record.frame_counts().values()) == whole_run.frames


class Listing(hil.Settings):
    files: tuple[Path, ...]


@hil.scenario(Listing)
def adds_files(bench, options):
    return hil.Outcome({"total": sum(np.loadtxt(path) for path in options.files)})


def test_a_record_carries_files_that_are_listed_or_have_no_suffix(tmp_path, no_reports):
    files = [tmp_path / "one.txt", tmp_path / "two"]
    for number, path in enumerate(files, 1):
        path.write_text(str(number))
    hil.run(adds_files, "fibre-small", out=tmp_path / "run", files=files)
    for path in files:
        path.write_text("9")
    assert hil.replay(tmp_path / "run", adds_files).metrics == {"total": 3}
