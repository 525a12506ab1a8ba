"""The example is run as its own project, away from this one."""

import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "diffuser"


@pytest.mark.sim
@pytest.mark.long
def test_it_passes_and_a_missed_limit_attaches_a_report(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "test_strict.py").write_text(
        "import pytest\n\n"
        "@pytest.mark.bench('bench.toml')\n"
        "def test_too_much(bench):\n"
        "    assert bench.run('lab:feedback_focus').metrics['enhancement'] > 1000\n"
    )
    command = [sys.executable, "-m", "pytest", "-m", "not wire", "--junitxml=junit.xml"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8").stdout
    assert "1 failed, 2 passed" in output, output
    assert "lab:feedback_focus on bench (sim) passed: enhancement" in output
    found = {
        tag.get("name"): tag.get("value")
        for tag in ElementTree.parse(tmp_path / "junit.xml").iter("property")
    }
    assert float(found["lab:feedback_focus.enhancement"]) > 25
    assert "Before and after" in Path(found["attachment"]).read_text(encoding="utf-8")


def test_it_is_short():
    assert sum(len(path.read_text(encoding="utf-8").splitlines()) for path in EXAMPLE.glob("*.py")) < 100
