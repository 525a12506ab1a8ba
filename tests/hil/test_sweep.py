import csv
import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from typer.testing import CliRunner

import hil
from hil.cli import app
from hil.runs.sweep import SweepResult
from hil.runs.sweep.plan import parse_lists, plan_points
from hil.runs.sweep.point import Row
from hil.runs.sweep.summary import write_csv

distributed = pytest.importorskip("distributed")

NOISE = "devices.camera.emulator.read_noise_e"
SCENARIO = """
import os, pathlib, time
import hil

@hil.scenario(noise_dn=hil.Limit(max=1.0))
def dark_noise(bench, options):
    (pathlib.Path(__file__).with_name("started") / str(os.getpid())).touch()
    while pathlib.Path(__file__).with_name("hold").exists():
        time.sleep(0.01)
    bench.lighting.darken()
    bench.view()
    (frames,) = bench.acquirer.blocks([()] * 2, "camera")
    return hil.Outcome({"noise_dn": (frames.pixels[0] - frames.pixels[1].astype(float)).std() / 2**0.5})
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """A bench file with a quick scenario of its own beside it."""
    folder = tmp_path_factory.mktemp("lab")
    (folder / "started").mkdir()
    (folder / "lab_scenarios.py").write_text(SCENARIO)
    (folder / "lab.toml").write_text(
        'format = 1\nwavelength_m = 532e-9\nname = "<script>"\n[devices.laser]\nmax_power_w = 1e-3\n'
        "[devices.camera]\nshape = [64, 64]\npitch_m = 5e-6\n"
    )
    return folder


def sweep(lab, out, **settings):
    draws = {"devices.camera.emulator.black_dn": hil.Uniform(20, 30)}
    arguments = {"grid": {NOISE: [5.0, 6.0, 12.0]}, "draws": draws, "samples": 2} | settings
    return hil.run_sweep("lab_scenarios:dark_noise", lab / "lab.toml", out, **arguments)


@pytest.fixture(scope="module")
def one_worker(lab):
    listening = set()

    def note_sockets(*_):
        import psutil

        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            listening.update(each.laddr.ip for each in process.net_connections() if each.status == "LISTEN")

    result = sweep(lab, lab / "one", workers=1, progress=note_sockets)
    assert listening == {"127.0.0.1"}
    return result


def test_a_sweep_finds_the_tolerance(one_worker):
    for row in one_worker.rows:
        gain = (4095 - row.values["devices.camera.emulator.black_dn"]) / 32000
        expected = np.hypot(gain * row.values[NOISE], 12**-0.5)
        assert row.metrics["noise_dn"] == pytest.approx(expected, rel=0.05)
    assert one_worker.tolerances()[NOISE] == "5 to 6"
    page = (one_worker.folder / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and page.count("<img") == 2


def test_a_real_cluster_that_loses_a_worker_gives_the_same_table_and_a_sweep_resumes(
    lab, one_worker, tmp_path
):
    for marker in (lab / "started").iterdir():
        marker.unlink()
    (lab / "hold").touch()
    cluster = distributed.LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
    command += ["--host", "127.0.0.1", "--no-nanny", "--nthreads", "1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0", "--local-directory", str(tmp_path)]
    workers = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]

    def kill_one_midway():
        deadline = time.monotonic() + 120
        while len(list((lab / "started").iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.02)
        workers[0].kill()
        (lab / "hold").unlink()

    try:
        with ThreadPoolExecutor() as pool:
            pool.submit(kill_one_midway)
            result = sweep(lab, tmp_path / "two", scheduler=cluster.scheduler_address)
        assert len(list((lab / "started").iterdir())) == 2
        assert result.rows == one_worker.rows
        assert (result.folder / "table.csv").read_bytes() == (one_worker.folder / "table.csv").read_bytes()

        (result.folder / "points" / "00003.json").unlink()
        arrivals = []
        resumed = sweep(
            lab, result.folder, scheduler=cluster.scheduler_address, progress=lambda *at: arrivals.append(at)
        )
        assert resumed.rows == one_worker.rows and arrivals == [("Sweeping", 6, 6)]
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
        cluster.close()


def test_the_command_resumes_the_same_sweep_and_refuses_another(lab, one_worker):
    command = [
        "sweep",
        "lab_scenarios:dark_noise",
        "--bench",
        str(lab / "lab.toml"),
        "--out",
        str(one_worker.folder),
    ]
    command += ["--uniform", "devices.camera.emulator.black_dn=20,30", "--samples", "2", "--grid"]
    same = CliRunner().invoke(app, [*command, f"{NOISE}=5.0,6.0,12.0"])
    assert same.exit_code == 0 and "4 of 6 points passed" in same.output
    other = CliRunner().invoke(app, [*command, f"{NOISE}=5.0,6.0"])
    assert other.exit_code == 2 and "differs in its points" in other.output


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({NOISE: [1.0, -1.0]}, "read_noise_e"),
        ({"devices.camera.emulator.reed_noise": [1.0]}, "reed_noise"),
        ({"options.speed": [1]}, "speed"),
        ({"seed": [0.5]}, "seed"),
        ({NOISE: range(1000), "seed": range(1000)}, "2,000,000 points"),
    ],
)
def test_a_bad_point_is_refused_before_any_runs(lab, tmp_path, grid, message):
    with pytest.raises(hil.InputError, match=message):
        sweep(lab, tmp_path / "out", grid=grid)
    assert not (tmp_path / "out").exists()


def test_input_that_every_point_refuses_is_an_error_and_no_finding(tmp_path):
    (tmp_path / "cut.idx").write_bytes(b"\0\0\x08\x03")
    with pytest.raises(hil.InputError, match=r"cut\.idx is truncated"):
        hil.run_sweep(
            "project", "fibre-small", tmp_path / "out", grid={"seed": [0]}, data=tmp_path / "cut.idx"
        )
    assert not list((tmp_path / "out").iterdir())


def test_draws_follow_their_distribution_and_ignore_other_keys():
    law = hil.Normal([0, 10], 2)
    alone = plan_points([], {}, {"offset": law}, 2000, seed=1)
    offsets = np.array([point["offset"] for point in alone])
    assert [*offsets.mean(axis=0), *offsets.std(axis=0)] == pytest.approx([0, 10, 2, 2], abs=0.15)
    among = plan_points([], {}, {"other": hil.Uniform(0, 1), "offset": law}, 3, seed=1)
    assert [point["offset"] for point in among] == offsets[:3].tolist()


def test_values_on_the_command_line():
    given = parse_lists(["a=1, 2.5e-3", "b=[0,1],[2,3]", "c=hadamard,plane-wave"])
    assert json.dumps(given) == '{"a": [1, 0.0025], "b": [[0, 1], [2, 3]], "c": ["hadamard", "plane-wave"]}'
    with pytest.raises(hil.InputError, match="KEY=A,B"):
        parse_lists(["a=1"], 2)


def test_text_stays_text_in_the_table(tmp_path):
    rows = [Row({"name": name, "offset": -2.5}, False, failures=["@x"]) for name in ("=1+1", "<script>")]
    write_csv(SweepResult(rows, tmp_path).table(), tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file))[1:] == [
            ["'=1+1", "-2.5", "no", "'@x"],
            ["<script>", "-2.5", "no", "'@x"],
        ]
