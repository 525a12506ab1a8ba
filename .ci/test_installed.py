"""The package as a user has it: from the wheel, and in editable form. `.ci/run` runs these tests.

Each form goes into an environment of its own, which borrows the dependencies of this one.
"""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {"hil": ".", "hil_models": "models", "hil_sim": "sim", "hil_devices": "devices"}
"""Each package, and the folder of the checkout that holds it."""


def run(*command, folder, status=0):
    bare = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "MYPYPATH")}
    ended = subprocess.run(command, cwd=folder, env=bare, capture_output=True, encoding="utf-8")
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended.stdout


def install(folder, *package):
    """Returns the folder of the new environment's programs."""
    venv.create(folder)
    paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
    python = Path(paths["scripts"], "python")
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *package, folder=folder)
    # Python does not follow the .pth files of a borrowed folder, so an editable install there stays unseen.
    Path(paths["purelib"], "dependencies.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")
    return python.parent


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, folder=ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return install(tmp_path_factory.mktemp("wheel"), wheel)


@pytest.fixture(scope="module")
def editable(tmp_path_factory):
    return install(tmp_path_factory.mktemp("editable"), "--editable", ROOT)


def test_the_wheel_installs_only_our_names(wheel):
    with ZipFile(wheel) as archive:
        names = {name.partition("/")[0] for name in archive.namelist()}
    assert {name for name in names if not name.endswith(".dist-info")} == set(PACKAGES)


@pytest.mark.parametrize("package", PACKAGES)
def test_the_wheel_has_every_file_of_a_package(wheel, package):
    """The build leaves out whatever .gitignore matches, even a file that git tracks."""
    tracked = run("git", "ls-files", package, folder=ROOT / PACKAGES[package]).splitlines()
    with ZipFile(wheel) as archive:
        assert {*tracked, f"{package}/py.typed"} - set(archive.namelist()) == set()


def test_every_package_is_imported_from_the_wheel(from_wheel, tmp_path):
    code = "\n".join(f"import {package}; print({package}.__file__)" for package in PACKAGES)
    files = run(from_wheel / "python", "-c", f"from hil import *\n{code}", folder=tmp_path).splitlines()
    assert [Path(file).is_relative_to(from_wheel.parent) for file in files] == [True] * len(PACKAGES)


def test_the_wheel_has_its_presets_and_templates(from_wheel, tmp_path):
    run(from_wheel / "hil", "run", "project", "--bench", "fibre-small", "--out", "run", folder=tmp_path)
    assert (tmp_path / "run" / "report.html").is_file()


LAB = """
import devices, sim, {models}
import hil

@hil.scenario(names=hil.Limit(min=3))
def count(bench, options):
    import hil_models.metrics

    hil.auto_expose(bench, [bench.phase_pattern(bench.rng("speckle").uniform(0, 6, (96, 96)))])
    return hil.Outcome({{"names": devices.THEIRS + sim.THEIRS + {models}.THEIRS}})

if __name__ == "__main__":
    assert hil.run(count, "fibre-small")
"""
TEST_LAB = """
import pytest

@pytest.mark.bench("fibre-small")
def test_count(bench):
    import lab

    assert bench.run(lab.count)
"""
# What the user imports, and the files that hold it.
MODELS = {
    "module": ("models", ["models.py"]),
    "package": ("models.net", ["models/__init__.py", "models/net.py"]),
    "folder": ("models.net", ["models/net.py"]),
}


@pytest.mark.parametrize("layout", MODELS)
@pytest.mark.parametrize("form", ["from_wheel", "editable"])
def test_it_runs_beside_a_users_own_names(form, layout, tmp_path, request):
    programs, (models, files) = request.getfixturevalue(form), MODELS[layout]
    sources = dict.fromkeys([*files, "sim.py", "devices.py"], "THEIRS = 1")
    for name, text in {**sources, "lab.py": LAB.format(models=models), "test_lab.py": TEST_LAB}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    run(programs / "python", "lab.py", folder=tmp_path)
    run(programs / "hil", "run", "lab:count", "--bench", "fibre-small", folder=tmp_path)
    assert "1 passed" in run(programs / "python", "-m", "pytest", "-m", "sim", folder=tmp_path)


SCRIPT = """\
from typing import assert_type

import hil
from hil import Camera, CameraSpec, Grid, SafetyError, load_images


def bits(camera: Camera) -> int:
    return assert_type(camera.spec, CameraSpec).bits


def shape(grid: Grid) -> tuple[int, int]:
    return grid.shape


try:
    with hil.open_bench(hil.load_bench("fibre-small"), "sim", seed=1) as bench:
        assert_type(bench, hil.Bench)
        assert_type(bench.run("tm").metrics, dict[str, float])
except SafetyError as error:
    assert_type(error, SafetyError)
"""
# One name of each package is among them: without its py.typed, mypy would take it for Any.
MISTAKES = [
    'hil.opne_bench("fibre-small")',
    'hil.open_bench("fibre-small", seed="one")',
    'hil.open_bench("fibre-small", sede=1)',
    "hil.Region.centred(1, 2, 3, 4, 5)",
    "hil.Grid()",
    "load_images(1.5)",
]


def mypy_errors(python, folder):
    command = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "--output", "json"]
    found = map(json.loads, run(*command, "script.py", folder=folder, status=1).splitlines())
    return {each["line"]: each["message"] for each in found if each["severity"] == "error"}


def pyright_errors(python, folder):
    # With --outputjson, the launcher does not look online for a newer version.
    command = [sys.executable, "-m", "pyright", "--pythonpath", python, "--outputjson"]
    found = json.loads(run(*command, "script.py", folder=folder, status=1))["generalDiagnostics"]
    return {
        each["range"]["start"]["line"] + 1: each["message"] for each in found if each["severity"] == "error"
    }


@pytest.mark.parametrize("errors_of", [mypy_errors, pyright_errors])
def test_a_type_checker_rejects_each_mistake_and_nothing_else(errors_of, from_wheel, tmp_path):
    lines = [*SCRIPT.splitlines(), *MISTAKES]
    (tmp_path / "script.py").write_text("\n".join(lines), encoding="utf-8")
    errors = errors_of(from_wheel / "python", tmp_path)
    assert [lines[number - 1] for number in sorted(errors)] == MISTAKES, errors
