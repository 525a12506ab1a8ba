import json
import shutil

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

import hil
from hil.cli import app
from hil.runs.comparison import report


def test_recording_changes_no_frame(whole_run):
    assert hil.run("tm", "fibre-small").frames_sha256 == whole_run.frames_sha256


def test_plain_h5py_reads_the_frames_and_what_they_were_taken_with(whole_run):
    with h5py.File(whole_run.folder / "run.h5") as file:
        header = json.loads(file["header"][()])
        assert sum(len(group["pixels"]) for group in file["frames/camera"].values()) == whole_run.frames
        assert file["calibration/slm/phase_rad"].shape == (256,)
    assert (header["seed"], header["identities"]["camera"]) == (0, "emulated camera")
    assert header["versions"]["numpy"] == np.__version__
    assert header["bench"]["table"]["wavelength_m"] == 532e-9


def test_a_replay_gives_exactly_the_same_result_and_opens_no_device(whole_run, monkeypatch):
    monkeypatch.setattr("hil.runs.emulation.World", None)
    assert hil.replay(whole_run.folder).to_json() == whole_run.to_json()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("devices.laser.setup.power_w=0.04", r"set_power\(power_w=0.05\)\n.*set_power\(power_w=0.04\)"),
        ("scenarios.tm.basis=hadamard", r"recorded: slm.show.*\n.*now: +slm.show"),
    ],
)
def test_a_replay_fails_at_the_first_command_that_differs(whole_run, override, message):
    with pytest.raises(hil.ReplayError, match=message):
        hil.replay(whole_run.folder, overrides=[override])


def only_calibrates(bench, options):
    bench.calibration.require(hil.Gamma, "slm")
    return hil.Outcome({})


def test_a_scenario_that_stops_early_fails(whole_run):
    with pytest.raises(hil.ReplayError, match=r"now: +no more commands"):
        hil.replay(whole_run.folder, hil.scenario()(only_calibrates))


def test_the_command_fails_on_a_changed_metric(whole_run, monkeypatch):
    assert CliRunner().invoke(app, ["replay", str(whole_run.folder)]).exit_code == 0
    monkeypatch.setattr("hil.procedures.link.measure.pearson", lambda first, second: np.array([0.999]))
    changed = CliRunner().invoke(app, ["replay", str(whole_run.folder)])
    assert changed.exit_code == 1 and "and is now 0.999" in changed.output


@pytest.mark.parametrize("fault", ["unplugged", "laser-off"])
def test_a_failure_replays_as_the_same_failure(tmp_path, fault):
    with pytest.raises(hil.BenchError) as live:
        hil.run("tm", "fibre-small", overrides={"faults": [{"name": fault, "frame": 300}]}, out=tmp_path)
    with pytest.raises(type(live.value)) as replayed:
        hil.replay(tmp_path)
    assert str(replayed.value) == str(live.value)


def test_a_record_carries_the_files_that_its_bench_names(tmp_path, no_reports):
    phases = 2.2 * (np.arange(256) / 256) ** 1.3
    table = tmp_path / "gamma.csv"
    table.write_text("grey,phase_pi\n" + "".join(f"{grey},{phase}\n" for grey, phase in enumerate(phases)))
    ran = hil.run(
        "tm", "fibre-small", overrides={"devices.slm.setup.gamma_table": table}, out=tmp_path / "run"
    )
    table.unlink()
    assert hil.replay(tmp_path / "run").metrics == ran.metrics and ran.passed


def test_the_report_is_rebuilt_from_the_record_alone(whole_run, tmp_path):
    page, _ = report(shutil.copy(whole_run.folder / "run.h5", tmp_path))
    assert page.read_bytes() == (whole_run.folder / "report.html").read_bytes()


@pytest.mark.parametrize("name", ["<script>alert(1)</script>", "=1+1"])
def test_two_runs_are_compared_and_a_name_stays_text(whole_run, tmp_path, no_reports, name):
    other = hil.run("calibrate", "fibre-small", seed=1, overrides={"name": name}, out=tmp_path)
    page, (metrics, settings) = report(tmp_path, whole_run.folder)
    assert ["frames", other.frames, whole_run.frames, whole_run.frames - other.frames] in metrics.rows
    assert ["seed", "1", "0"] in settings.rows and ["bench", name, "fibre-small"] in settings.rows
    text = page.read_text(encoding="utf-8")
    assert "<script" not in text and name.replace("<", "&lt;").replace(">", "&gt;") in text


def test_what_is_no_record_of_this_format_is_refused(whole_run, tmp_path):
    with pytest.raises(hil.InputError, match="no run record"):
        hil.replay(tmp_path)
    path = tmp_path / "run.h5"
    path.write_bytes((whole_run.folder / "run.h5").read_bytes()[:100_000])
    with pytest.raises(hil.InputError, match=r"run\.h5 is truncated"):
        hil.replay(tmp_path)
    with h5py.File(path, "w") as file:
        file.attrs["optics_hil_record"] = 3
    with pytest.raises(hil.InputError, match="record format 3"):
        hil.replay(tmp_path)


def test_a_failed_run_switches_the_laser_off_while_the_bench_stays_open():
    @hil.scenario()
    def fails(bench, options):
        bench.lighting.on()
        raise hil.BenchError("no")

    with hil.open_bench("fibre-small") as bench:
        with pytest.raises(hil.BenchError):
            bench.run(fails)
        assert bench.laser.read_power() == 0


def test_bad_input_leaves_the_folder_free(tmp_path):
    with pytest.raises(hil.InputError, match="at least 3"):
        hil.run("tm", "fibre-small", out=tmp_path, method="phase-stepping", steps=2)
    assert not list(tmp_path.iterdir())
