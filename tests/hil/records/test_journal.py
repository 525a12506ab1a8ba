import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hil.runs.records.journal import JournalledFile, recover

BEFORE = bytes(range(100))
WRITES = st.lists(
    st.tuples(st.integers(0, 200), st.binary(min_size=1, max_size=50), st.booleans()), max_size=8
)


@given(WRITES)
def test_it_reads_like_a_plain_file_and_keeps_only_what_was_committed(tmp_path_factory, writes):
    path = tmp_path_factory.mktemp("journal") / "file"
    path.write_bytes(BEFORE)
    expected, committed = bytearray(BEFORE), BEFORE
    with JournalledFile(path, sync=False) as file:
        for offset, data, commit in writes:
            expected = expected.ljust(offset, b"\0")
            expected[offset : offset + len(data)] = data
            file.seek(offset)
            file.write(data)
            if commit:
                file.commit()
                committed = bytes(expected)
            file.seek(0)
            assert file.read(len(expected)) == expected
    assert path.read_bytes() == committed


@pytest.mark.parametrize(
    ("step", "lands"), [(1, False), (2, False), (3, True)], ids=["tail", "journal", "patches"]
)
def test_a_commit_cut_at_any_step_lands_whole_or_not_at_all(tmp_path, fail_writes, step, lands):
    (tmp_path / "live").mkdir()
    (path := tmp_path / "live" / "file").write_bytes(BEFORE)
    fail_writes(step)
    with JournalledFile(path, sync=False) as file:
        for offset in (0, 40, 95):
            file.seek(offset)
            file.write(b"x" * 10)
        with pytest.raises(OSError, match="No space"):
            file.commit()
        shutil.copytree(tmp_path / "live", tmp_path / "killed")
    recover(tmp_path / "killed" / "file")
    after = b"x" * 10 + BEFORE[10:40] + b"x" * 10 + BEFORE[50:95] + b"x" * 5
    assert (tmp_path / "killed" / "file").read_bytes()[:100] == (after if lands else BEFORE)
