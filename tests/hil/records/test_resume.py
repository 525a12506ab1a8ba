import json
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import pytest

import hil
from hil.runs.records.store import open_record, open_writer
from hil.runs.resume import ResumeError
from hil_devices.errors import RecordError

pytestmark = pytest.mark.usefixtures("no_reports")

RUN = [sys.executable, "-m", "hil", "run", "tm", "--bench", "fibre-small", "--out"]


def contents(folder):
    with h5py.File(folder / "run.h5") as file:
        groups = file["frames"].get("camera", {})
        return file["commands"][:].tobytes(), {name: group["pixels"][:] for name, group in groups.items()}


def assert_whole_chunks_survive(folder, whole_run):
    """Every read that the record lists has its frames, and they are the uninterrupted run's."""
    (commands, frames), (all_commands, all_frames) = contents(folder), contents(whole_run.folder)
    assert all_commands.startswith(commands)
    reads = [entry[3] for entry in map(json.loads, commands.splitlines()) if entry[1] == "read"]
    assert sum(read["count"] for read in reads) == sum(map(len, frames.values()))
    for name, pixels in frames.items():
        np.testing.assert_array_equal(pixels, all_frames[name][: len(pixels)])
    return sum(map(len, frames.values()))


def assert_resumes_to(whole_run, folder, **options):
    assert hil.resume(folder, **options).to_json() == whole_run.to_json()
    assert assert_whole_chunks_survive(folder, whole_run) == whole_run.frames


def stop_at(frames):
    def progress(label, done, total):
        if label.startswith("Measuring") and done >= frames:
            raise KeyboardInterrupt

    return progress


@pytest.fixture
def interrupted(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        hil.run("tm", "fibre-small", out=tmp_path, progress=stop_at(1))
    return tmp_path


@pytest.mark.parametrize("write", [2, 40, 71])
def test_a_full_disk_keeps_every_chunk_and_the_run_resumes(tmp_path, whole_run, fail_writes, write):
    fail_writes(write)
    with pytest.raises(RecordError, match=r"No space left.*hil resume"):
        hil.run("tm", "fibre-small", out=tmp_path)
    assert assert_whole_chunks_survive(tmp_path, whole_run) >= write // 3
    assert_resumes_to(whole_run, tmp_path)


def test_a_resumed_run_renders_little_again_and_replays(interrupted, whole_run, monkeypatch):
    from hil_sim.emulation.emulators.camera import CameraEmulator

    rendered, develop = [], CameraEmulator._develop
    monkeypatch.setattr(CameraEmulator, "_develop", lambda *args: rendered.append(1) or develop(*args))
    kept = assert_whole_chunks_survive(interrupted, whole_run)
    assert_resumes_to(whole_run, interrupted)
    assert kept > 400 and len(rendered) < whole_run.frames - kept / 4
    assert hil.replay(interrupted).metrics == whole_run.metrics


@pytest.mark.parametrize(
    ("fault", "message"), [("fibre-bump", "fibre has moved"), ("unplugged", "not answer")]
)
def test_a_bench_that_changed_is_refused_and_the_record_is_untouched(interrupted, fault, message):
    before = (interrupted / "run.h5").read_bytes()
    with pytest.raises(ResumeError, match=message):
        hil.resume(interrupted, overrides={"faults": [{"name": fault, "frame": 0}]})
    assert (interrupted / "run.h5").read_bytes() == before


def test_a_run_that_lost_a_device_resumes_and_keeps_the_evidence(tmp_path, whole_run):
    with pytest.raises(hil.DeviceError):
        hil.run(
            "tm", "fibre-small", overrides={"faults": [{"name": "unplugged", "frame": 450}]}, out=tmp_path
        )
    assert_resumes_to(whole_run, tmp_path, overrides=["faults=[]"])
    with h5py.File(tmp_path / "run.h5") as file:
        assert b"not connected" in file["interruptions/1/commands"][:].tobytes()


def test_real_devices_get_their_settings_back(tmp_path, monkeypatch):
    """Emulators take the path of real devices: opened afresh, dirty, and idle until the hand-over."""
    monkeypatch.setattr("hil.runs.resume._Emulated", sys.modules["hil.runs.resume"]._Real)
    with pytest.raises(KeyboardInterrupt):
        hil.run("tm", "fibre-small", out=tmp_path, progress=stop_at(1))
    assert hil.resume(tmp_path).passed
    with h5py.File(tmp_path / "run.h5") as file:
        assert all((np.diff(group["times_s"]) > 0).all() for group in file["frames/camera"].values())


@pytest.mark.slow
def test_a_run_through_the_real_drivers_resumes_and_replays(tmp_path, skip_if_unavailable):
    with skip_if_unavailable(), pytest.raises(KeyboardInterrupt):
        hil.run("tm", "fibre-small", "wire", out=tmp_path, progress=stop_at(1))
    resumed = hil.resume(tmp_path)
    assert resumed.passed and hil.replay(tmp_path).metrics == resumed.metrics


def test_a_finished_or_running_run_is_not_resumed(whole_run, interrupted):
    with pytest.raises(hil.InputError, match="nothing to resume"):
        hil.resume(whole_run.folder)
    with open_writer(interrupted / "run.h5", sync=False), pytest.raises(hil.InputError, match="still going"):
        hil.resume(interrupted)


def stop_once_written(folder, share, whole_run, stop):
    """Stop a real process a moment after its record has reached a share of its final size."""
    record, size = folder / "run.h5", share * (whole_run.folder / "run.h5").stat().st_size
    with subprocess.Popen([*RUN, folder], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (record.exists() and record.stat().st_size >= size):
            time.sleep(0.0001)
        assert process.poll() is None, "the run ended by itself"
        time.sleep(share * 1e3 % 1 * 0.003)
        stop(process)
    assert process.returncode


SHARES = np.random.default_rng(0).uniform(0, 0.9, 20)


@pytest.mark.parametrize("share", [SHARES[0], *(pytest.param(s, marks=pytest.mark.slow) for s in SHARES[1:])])
def test_a_killed_run_keeps_every_chunk_and_resumes(tmp_path, whole_run, share):
    stop_once_written(tmp_path, share, whole_run, subprocess.Popen.kill)
    with open_record(tmp_path):  # finishes a commit that was cut
        assert_whole_chunks_survive(tmp_path, whole_run)
    assert_resumes_to(whole_run, tmp_path)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("share", SHARES[:5])
def test_ctrl_c_in_the_middle_of_a_commit(tmp_path, whole_run, share):
    stop_once_written(tmp_path, share, whole_run, lambda process: process.send_signal(signal.SIGINT))
    assert_whole_chunks_survive(tmp_path, whole_run)
    assert_resumes_to(whole_run, tmp_path)


@pytest.mark.slow
def test_the_operating_system_refuses_a_write(tmp_path, whole_run):
    resource = pytest.importorskip("resource")
    ended = subprocess.run(
        [*RUN, tmp_path],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4_000_000,) * 2),
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 1 and "hil resume" in ended.stderr and "Traceback" not in ended.stderr
    assert assert_whole_chunks_survive(tmp_path, whole_run) > 100
    assert_resumes_to(whole_run, tmp_path)
