"""The README's ways to install, each in a clean environment. They need a package index and git."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = "Scripts" if os.name == "nt" else "bin"

pytestmark = pytest.mark.slow


def run(*command, folder):
    bare = {key: value for key, value in os.environ.items() if key not in ("HIL_DATA", "CI", "PYTHONPATH")}
    subprocess.run(command, cwd=folder, env=bare, check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_in_an_empty_folder(source, tmp_path):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, folder=ROOT)
        (package,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "clean", folder=tmp_path)
    scripts = tmp_path / "clean" / SCRIPTS
    run(scripts / "pip", "install", "--quiet", "-c", ROOT / "constraints.txt", package, folder=tmp_path)
    (empty := tmp_path / "empty").mkdir()
    run(scripts / "hil", "demo", "--out", "demo", folder=empty)
    assert "Target beside projection" in (empty / "demo" / "report.html").read_text(encoding="utf-8")


def test_make_needs_nothing_but_a_clone(tmp_path):
    run("git", "clone", "--quiet", ROOT, "clone", folder=tmp_path)
    run("make", "demo", "test", folder=tmp_path / "clone")
    assert list((tmp_path / "clone" / "runs").glob("*/report.html"))
