import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import hil
from hil.cli import app

pytestmark = pytest.mark.sim


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_a_run_is_saved_whole_and_never_overwritten(cli, tmp_path):
    assert cli("init fibre-small lab.toml").exit_code == 0
    assert cli("init fibre lab.toml").exit_code == 2
    assert cli("run project --bench lab.toml --out run --set name=<script>").exit_code == 0
    saved = {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    result, page = json.loads(saved["result.json"]), saved["report.html"].decode()
    assert (result["scenario"], result["target"], result["passed"]) == ("project", "sim", True)
    assert result["frames_sha256"] == hil.run("project", "fibre-small").frames_sha256
    assert json.loads(saved["events.jsonl"].splitlines()[-1])["metrics"] == result["metrics"]
    for words in (
        "Gamma curve",
        "Transmission matrix",
        "Singular values",
        "Target beside",
        "Emulated",
        "≥ 0.9",
    ):
        assert words in page
    assert "<script>" not in page and "&lt;script&gt;" in page and 'src="http' not in page

    again = cli("run tm --bench lab.toml --out run")
    assert (again.exit_code, "never overwritten" in again.stderr) == (2, True)
    assert saved == {path.name: path.read_bytes() for path in (tmp_path / "run").iterdir()}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--set limits.tm.prediction_correlation.min=0.9999", "must be ≥ 0.9999"),
        ("--fault fibre-bump", "has moved"),
    ],
)
def test_a_failed_run_exits_1_and_still_reports(cli, tmp_path, options, cause):
    assert cli(f"run tm --bench fibre-small --out run {options}").exit_code == 1
    result = json.loads((tmp_path / "run" / "result.json").read_text(encoding="utf-8"))
    assert not result["passed"]
    assert cause in result["failures"][0]
    assert cause in (tmp_path / "run" / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run tmm --bench fibre", "Did you mean 'tm'"),
        ("run tm --bench fiber", "Did you mean 'fibre'"),
        ("run tm --bench absent.toml", "cannot open absent.toml"),
        ("run tm --bench fibre --target moon", "sim, wire, hardware"),
        ("run tm --bench fibre --set optics.fibre.core_diameter_m=200e-6", "17,732 modes"),
        ("run project --bench fibre --data absent", "there is no file"),
    ],
)
def test_bad_input_exits_2_and_leaves_nothing(cli, tmp_path, line, words):
    ended = cli(line)
    assert (ended.exit_code, words in ended.stderr) == (2, True), ended.stderr
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_inspect_gives_the_mode_count(cli):
    thin = "--set optics.fibre.core_diameter_m=20e-6 --set optics.fibre.na=0.2 --set wavelength_m=800e-9"
    for options, count in (("", 1061), (thin, 65)):
        assert json.loads(cli(f"inspect fibre --json {options}").stdout)["modes_per_polarisation"] == count


def test_the_command_and_the_plugin_start_without_the_heavy_packages():
    code = "import sys, {}; print(*sorted({{'torch', 'numpy', 'hil_sim', {!r}}} & sys.modules.keys()))"
    for module, also in (("hil.cli", "pydantic"), ("hil.plugin", "hil_devices")):
        loaded = subprocess.run(
            [sys.executable, "-c", code.format(module, also)], capture_output=True, check=True
        )
        assert loaded.stdout.split() == []


def test_every_public_name_exists():
    assert all(callable(getattr(hil, name)) for name in hil.__all__)
