import sys
from xml.etree import ElementTree

import pytest

import hil.opening

pytest_plugins = ["pytester"]

ONE_TEST = "def test_it(bench): assert bench.target"


@pytest.fixture
def opened(monkeypatch):
    """The targets that are opened, each played by the emulators."""
    targets, open_bench = [], hil.opening.open_bench
    monkeypatch.setattr(
        hil.opening,
        "open_bench",
        lambda file, target, **options: (targets.append(target), open_bench(file))[1],
    )
    return targets


@pytest.fixture
def run(pytester, monkeypatch):
    """Run pytest on one file, in this process: torch cannot be imported twice, so modules are kept."""
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda self: None)

    def run(source, *arguments):
        sys.modules.pop("test_lab", None)
        pytester.makepyfile(test_lab=source)
        return pytester.runpytest_inprocess("-p", "no:hypothesispytest", *arguments)

    return run


@pytest.fixture
def lab_file(pytester):
    from hil.benchfile.loading import preset_path

    return str(pytester.makefile(".toml", lab=preset_path("fibre-small").read_text(encoding="utf-8")))


@pytest.mark.parametrize("expression", ["", "not slow", "not sim", "not wire", "not hardware"])
def test_only_an_expression_that_asks_for_hardware_opens_it(run, opened, lab_file, expression):
    assert run(ONE_TEST, "-m", expression, "--bench", lab_file).ret == 0
    assert opened and "hardware" not in opened


@pytest.mark.parametrize("arguments", [[], ["--bench", "fibre"]])
def test_hardware_without_a_bench_file_fails_with_instructions(run, opened, arguments):
    result = run(ONE_TEST, "-m", "hardware", *arguments)
    assert result.ret == 1 and not opened
    result.stdout.fnmatch_lines(["*hil init fibre lab.toml*"])


def test_hardware_never_passes_by_skipping(run, opened, lab_file):
    source = f"import pytest\n@pytest.mark.bench(needs=['dmd'])\n{ONE_TEST}"
    result = run(source, "-m", "hardware", "--bench", lab_file)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*every hardware test was skipped*"])
    assert run(source, "-m", "sim").ret == 0


def test_real_drivers_stay_open_within_a_module_until_a_test_fails(run, opened):
    source = """
        seen = []
        def test_first(bench): seen.append(bench); bench.lighting.on()
        def test_second(bench): assert bench is not seen[0]
        def test_third(bench): assert bench is not seen[0] and not seen[0].laser.emitting
    """
    run(source, "-m", "wire").assert_outcomes(passed=2, failed=1, deselected=6)
    assert opened == ["wire", "wire"]


def test_wire_skips_with_the_reason_when_xvfb_is_missing(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = run(ONE_TEST, "-m", "wire", "-rs")
    result.assert_outcomes(skipped=1, deselected=2)
    result.stdout.fnmatch_lines(["*the wire target needs*"])


def test_a_faulty_run_leaves_its_metrics_and_report(run, pytester):
    source = """
        import pytest
        @pytest.mark.fault("wrong-screen")
        def test_it(bench): assert bench.run("health").passed
    """
    run(source, "--junitxml", "junit.xml").assert_outcomes(failed=1)
    found = {each.get("name"): each.get("value") for each in ElementTree.parse("junit.xml").iter("property")}
    assert float(found["health.slm_changes_light"]) == 0
    assert "which screen" in (pytester.path / found["attachment"]).read_text(encoding="utf-8")


def test_an_unrelated_project_imports_nothing_heavy(pytester):
    pytester.makepyfile(
        "import sys\ndef test_it(): assert not {'torch', 'sim', 'models', 'devices'} & set(sys.modules)"
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
