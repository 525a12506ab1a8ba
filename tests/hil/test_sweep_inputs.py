"""A sweep's table never mixes two versions of a file, and its verdict is the same everywhere."""

import json
import shutil
import sys
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

import hil
from hil.cli import app
from hil.runs.sweep.point import run_point

FILES = {
    "gamma.csv": "grey,phase_pi\n" + "".join(f"{grey},{grey / 128}\n" for grey in range(256)),
    "listed": "1",
    "named.txt": "1",
    "pictures/a/1.png": "1",
    "train-images-idx3-ubyte": "1",
    "train-labels-idx1-ubyte": "1",
    "lab_helper.py": "LEVEL = 1\n",
    "lab_part.py": "import hil, pathlib\nclass Window(hil.Part):\n    table: pathlib.Path\n",
    "lab_job.py": """
import hil
from hil_devices.settings import File

class Options(hil.Settings):
    files: tuple[File, ...]
    log: str = ""

@hil.scenario(Options, level=hil.Limit(min=1))
def level(bench, options):
    from lab_helper import LEVEL
    if options.log:
        with open(options.log, "a") as log:
            log.write("ran;")
    return hil.Outcome({"level": LEVEL})
""",
}
BENCH = """
format = 1
wavelength_m = 532e-9
devices.laser = { max_power_w = 1e-3 }
devices.slm = { shape = [16, 16], pitch_m = 8e-6, setup = { gamma_table = "gamma.csv" } }
devices.camera = { shape = [16, 16], pitch_m = 8e-6 }
optics.window = { kind = "lab_part:Window", table = "named.txt" }
scenarios."lab_job:level".files = ["listed", "pictures", "train-images-idx3-ubyte"]
"""


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The points run in this process, since starting Dask takes seconds."""
    (tmp_path / "pictures/a").mkdir(parents=True)
    for name, text in (FILES | {"lab.toml": BENCH}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("torch.set_num_threads", lambda count: None)
    monkeypatch.setattr("hil.runs.sweep.running._client", lambda *_: nullcontext())
    monkeypatch.setattr(
        "hil.runs.sweep.running._finished",
        lambda _, job, waiting: ((number, run_point(job, point)) for number, point in waiting.items()),
    )
    yield tmp_path
    for name in ("lab_helper", "lab_part", "lab_job"):
        sys.modules.pop(name, None)


def sweep(lab, **settings):
    return hil.run_sweep("lab_job:level", lab / "lab.toml", lab / "out", grid={"seed": [0, 1]}, **settings)


def kept(lab):
    return sorted(path.name for path in (lab / "out/points").iterdir())


@pytest.mark.parametrize("name", FILES)
def test_a_sweep_resumes_only_with_the_same_files(lab, name):
    whole = sweep(lab)
    (lab / "out/points/00001.json").unlink()
    (lab / name).write_text(FILES[name] + "\n")
    with pytest.raises(hil.InputError, match=f"{name.split('/')[0][:6]}.* changed after the sweep"):
        sweep(lab)
    assert kept(lab) == ["00000.json"]
    (lab / name).write_text(FILES[name])
    assert sweep(lab).rows == whole.rows


def test_a_file_that_changes_meanwhile_stops_the_sweep(lab):
    with pytest.raises(hil.InputError, match="listed changed"):
        sweep(lab, progress=lambda *_: (lab / "listed").write_text("22"))
    assert kept(lab) == ["00000.json"]


def test_a_scenario_may_write_to_a_file_that_plain_text_names(lab, monkeypatch):
    monkeypatch.chdir(lab)
    (lab / "notes.txt").write_text("mine;")
    assert [row.passed for row in sweep(lab, log="notes.txt").rows] == [True, True]
    assert (lab / "notes.txt").read_text() == "mine;ran;ran;"


def test_a_sweep_resumes_after_its_project_has_moved(lab, tmp_path_factory):
    whole = sweep(lab)
    (lab / "out/points/00001.json").unlink()
    moved = shutil.copytree(lab, tmp_path_factory.mktemp("elsewhere") / "lab")
    sys.path[sys.path.index(str(lab))] = str(moved)
    for name in ("lab_helper", "lab_part", "lab_job"):
        del sys.modules[name]
    assert sweep(moved).rows == whole.rows


def test_a_sweep_of_format_1_opens_and_never_mixes_its_scores_with_new_ones(lab):
    whole, path = sweep(lab), lab / "out/sweep.json"
    plan = json.loads(path.read_text())
    del plan["inputs"]
    path.write_text(json.dumps(plan | {"format": 1}))
    assert sweep(lab).rows == whole.rows
    (lab / "out/points/00001.json").unlink()
    kept = lab / "out/points/00000.json"
    kept.write_text(earlier := json.dumps(json.loads(kept.read_text()) | {"metrics": {"level": -1}}))
    assert sweep(lab).rows == whole.rows
    assert (lab / "out/points-format-1/00000.json").read_text() == earlier


def test_a_sweep_in_which_nothing_passes_fails(lab):
    (lab / "lab_helper.py").write_text("LEVEL = 0\n")
    command = ["sweep", "lab_job:level", "--bench", str(lab / "lab.toml"), "--grid", "seed=0,1"]
    outcome = CliRunner().invoke(app, [*command, "--out", str(lab / "out")])
    assert outcome.exit_code == 1 and "FAILED: 0 of 2" in outcome.output
    assert "FAILED: 0 of 2" in (lab / "out/report.html").read_text(encoding="utf-8")
