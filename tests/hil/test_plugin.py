import json
import sys
from contextlib import contextmanager
from xml.etree import ElementTree

import pytest

import hil.runs.opening
import hil.runs.running  # before `open_bench` is patched, or it would keep the patch

pytest_plugins = ["pytester"]

ONE_TEST = "def test_it(bench): assert bench.target"


@pytest.fixture
def opened(monkeypatch):
    """The targets that are opened, each played by the emulators."""
    targets, open_bench = [], hil.runs.opening.open_bench
    monkeypatch.setattr(
        hil.runs.opening,
        "open_bench",
        lambda file, target, **options: (targets.append(target), open_bench(file))[1],
    )
    return targets


@pytest.fixture
def run(pytester, monkeypatch):
    """Run pytest on one file, in this process: torch cannot be imported twice, so modules are kept."""
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot.restore", lambda self: None)
    pytester.syspathinsert()

    def run(source, *arguments):
        for module in ("test_lab", "conftest", "theirs", "own_parts"):
            monkeypatch.delitem(sys.modules, module, raising=False)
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
        import hil
        seen = []
        def test_first(bench): seen.append(bench); bench.lighting.on()
        def test_second(bench): assert bench is not seen[0]
        def test_third(bench): assert bench is not seen[0] and not hil.emulators_of(seen[0])["laser"].emitting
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
        "import sys\n"
        "def test_it(): assert not {'torch', 'hil_sim', 'hil_models', 'hil_devices'} & {*sys.modules}"
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


@pytest.fixture
def openings(monkeypatch):
    """The options of each opening, which is played by the emulators."""
    seen, open_bench = [], hil.runs.opening.open_bench

    @contextmanager
    def opening(file, target, **options):
        seen.append(options)
        with open_bench(file) as bench:
            yield bench

    monkeypatch.setattr(hil.runs.opening, "open_bench", opening)
    return seen


VERDICTS = """
import pytest, hil
@hil.scenario(score=hil.Limit(min=1))
def good(bench, options): return hil.Outcome({"score": 2})
@hil.scenario(score=hil.Limit(min=1))
def bad(bench, options): return hil.Outcome({"score": 0})
"""
EVERY_WAY = f"""{VERDICTS}
def test_passes(bench): bench.run(good), bench.run(bad)
@pytest.mark.xfail
def test_expected(bench): assert bench.run(bad).passed
@pytest.fixture
def around(bench):
    bench.run(good)
    yield
    bench.run(bad)
def test_fixture(around): pytest.skip()
"""


@pytest.mark.parametrize("workers", ["0", "1"])
def test_the_summary_has_every_run_with_its_true_verdict(run, workers):
    pytest.importorskip("xdist")
    result = run(EVERY_WAY, "-m", "sim", "-n", workers)
    result.assert_outcomes(passed=1, xfailed=1, skipped=1)
    good, bad = "*good on fibre-small (sim) passed: score = 2", "*bad on fibre-small (sim) FAILED: score = 0*"
    lines = [
        "*= optics-hil =*",
        "*test_passes*",
        good,
        bad,
        "*test_expected*",
        bad,
        "*test_fixture*",
        good,
        bad,
    ]
    result.stdout.fnmatch_lines(lines, consecutive=True)


def test_hardware_never_passes_by_skipping_under_xdist(run, lab_file):
    pytest.importorskip("xdist")
    result = run(f"import pytest\n@pytest.mark.skip\n{ONE_TEST}", "-m", "hardware", "-n", "1")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*every hardware test was skipped*"])


@pytest.mark.parametrize("target", ["sim", "wire"])
def test_an_error_on_closing_fails_that_test_and_its_run(run, openings, pytester, target):
    source = f"""{VERDICTS}
pytestmark = pytest.mark.{target}
@pytest.mark.fault("fibre-bump", frame=700)
def test_faulty(bench): bench.run(good, out="out")
@pytest.mark.fault("fibre-bump", frame=700)
def test_skipped(bench): pytest.skip()
def test_next(bench): pass
"""
    result = run(source)
    result.assert_outcomes(passed=2, skipped=1, errors=1)
    result.stdout.fnmatch_lines(
        ["*ERROR at teardown of test_faulty*", "*= optics-hil =*", "*FAILED: the fault * never struck*"]
    )
    assert json.loads((pytester.path / "out" / "result.json").read_text())["passed"] is False
    (page,) = pytester.path.glob("runs/*/report.html")
    assert "never struck" in page.read_text(encoding="utf-8")


def test_markers_combine_and_the_nearest_wins(run):
    source = """
        import pytest
        pytestmark = pytest.mark.bench(overrides={"acquisition.chunk": 3, "acquisition.retries": 4})

        @pytest.mark.bench(preset_or_file="d2nn-small", needs="dmd")
        class TestIt:
            @pytest.mark.bench(overrides=["acquisition.retries=5"])
            def test_method(self, bench):
                file = bench.file
                assert (file.name, file.acquisition.chunk, file.acquisition.retries) == ("d2nn-small", 3, 5)

        @pytest.mark.bench("d2nn-small", {"acquisition.chunk": 6})
        def test_by_position(bench): assert bench.file.acquisition.chunk == 6
    """
    run(source, "-m", "sim").assert_outcomes(passed=2)


def test_a_marker_for_another_bench_gives_nothing(run):
    source = """
        import pytest
        on = pytest.mark.bench

        @on("fibre-small", {"optics.fibre.na": 0.2}, needs=["fibre"])
        class TestIt:
            @on("d2nn-small")
            def test_another(self, bench): assert bench.file.name == "d2nn-small"
            @on("fibre-small")
            def test_the_same(self, bench): assert bench.file.parts["fibre"].na == 0.2

        @on("fibre-small", needs=["fibre"])
        @pytest.mark.parametrize("name", ["fibre-small", pytest.param("d2nn-small", marks=on("d2nn-small"))])
        def test_parameter(bench, name): assert bench.file.name == name
    """
    run(source, "-m", "sim").assert_outcomes(passed=4)


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ("bench(override={})", "'override' is unknown. Did you mean 'overrides'"),
        ("bench(needs=['fiber'])", "'fiber' is unknown. Did you mean 'fibre'"),
        ("bench(needs=['absent:Part'])", "cannot import 'absent:Part'"),
        ("bench(needs=3)", "must be a list of kinds"),
        ("bench(overrides=3)", "overrides must be like"),
        ("bench({'optics.fibre.na': 0.2})", "must be a preset or a file"),
        ("bench('fibre-small', preset_or_file='d2nn-small')", "multiple values"),
        ("fault('unplugged', 900, 'meter', 4)", "too many positional arguments"),
        ("fault('unplugged', 900, frame=800)", "multiple values"),
    ],
)
def test_a_wrong_marker_is_an_error(run, marker, message):
    result = run(f"import pytest\n@pytest.mark.{marker}\n{ONE_TEST}", "-m", "sim", "--tb=line")
    result.assert_outcomes(errors=1)
    assert message in result.stdout.str()


def test_needs_knows_every_kind_of_part(run, pytester):
    pytester.makepyfile(own_parts="import hil\nclass Window(hil.Part): pass")
    source = """
        import pytest, hil
        PATH = [*hil.load_bench("d2nn-small").path[:-1], "window", "plate", "camera"]
        PLATE = {"kind": "wave-plate", "retardance_waves": 1.0}
        ADDED = {"optics.path": PATH, "optics.window.kind": "own_parts:Window", "optics.plate": PLATE}

        @pytest.mark.bench("d2nn-small", ADDED, needs=["own_parts:Window", "window", "wave-plate"])
        def test_has_them(bench): pass
        @pytest.mark.bench("d2nn-small", needs=["own_parts:Window"])
        def test_lacks_it(bench): assert False
        @pytest.mark.bench("d2nn-small", {"optics.fibre.na": 0.2}, needs=["fibre"])
        def test_overrides_what_it_lacks(bench): assert False
    """
    run(source, "-m", "sim").assert_outcomes(passed=1, skipped=2)


THEIRS = """
import pytest
def pytest_addoption(parser):
    parser.addoption("--bench", action="store_true")
    parser.addoption("--bench-seed")
    parser.addoption("--allow-emission", action="store_true")
    parser.addini("bench", "", type="bool")
def pytest_configure(config): config.addinivalue_line("markers", "bench: theirs")
@pytest.fixture(name="bench")
def their_bench(pytestconfig):
    given = [pytestconfig.getoption(name) for name in ("bench", "bench_seed", "allow_emission")]
    return [*given, pytestconfig.getini("bench")]
"""


@pytest.mark.parametrize("home", ["conftest", "theirs"])
def test_a_project_keeps_its_own_options_fixture_and_marker(run, pytester, openings, home):
    pytester.makepyfile(**{home: THEIRS})
    pytester.makeini("[pytest]\nbench = true" + ("\naddopts = -p theirs" if home == "theirs" else ""))
    source = """
        import pytest
        @pytest.mark.bench(rounds=3)
        def test_theirs(bench): assert bench == [True, "x", True, True]
        @pytest.mark.sim
        def test_ours(hil_bench): assert hil_bench.file.name == "fibre-small"
    """
    theirs = ["--bench", "test_lab.py", "--bench-seed", "x", "--allow-emission"]
    run(source, *theirs).assert_outcomes(passed=2)
    run(source, *theirs, "--hil-allow-emission", "--hil-bench-seed=2").assert_outcomes(passed=2)
    assert openings == [{"seed": 0, "allow_emission": False}, {"seed": 2, "allow_emission": True}]


def test_an_option_that_is_taken_during_collection_grants_no_emission(run, pytester, openings):
    option = "def pytest_addoption(parser): parser.addoption('--allow-emission', action='store_true')"
    pytester.makepyfile(**{"deep/down/conftest": option})
    run(ONE_TEST, "-m", "sim", "--allow-emission").assert_outcomes(passed=1)
    assert openings == [{"seed": 0, "allow_emission": False}]


@pytest.mark.parametrize("named", [["--bench", "my lab.toml"], ["--bench=my lab.toml"], []])
def test_the_short_names_work_where_they_are_free(run, pytester, openings, lab_file, named):
    (pytester.path / lab_file).rename("my lab.toml")
    pytester.makeini("[pytest]\ntestpaths = checks\nbench = " + ("fibre" if named else "my lab.toml"))
    files = {"conftest": "def pytest_addoption(parser): parser.addoption('--own')"}
    files["test_lab"] = "def test_it(bench): assert bench.file.name == 'my lab'"
    pytester.makepyfile(**{f"checks/{name}": text for name, text in files.items()})
    run("", "-m", "sim", *named, "--bench-seed", "7", "--allow-emission", "--own=1").assert_outcomes(passed=1)
    assert openings == [{"seed": 7, "allow_emission": True}]


@pytest.mark.parametrize(
    ("arguments", "values"),
    [
        ([], [None, 0, False]),
        (["--bench", "d2nn-small", "--hil-bench-seed=3", "--allow-emission"], ["d2nn-small", 3, True]),
    ],
)
def test_getoption_knows_the_free_short_names(run, pytester, arguments, values):
    names = ["--bench", "--bench-seed", "--allow-emission", "bench", "bench_seed", "allow_emission"]
    pytester.makeconftest(f"def pytest_configure(config): config.early = [*map(config.getoption, {names})]")
    source = f"def test_it(pytestconfig): assert pytestconfig.early == {2 * values}"
    run(source, *arguments).assert_outcomes(passed=1)


def test_an_option_that_is_taken_during_collection_keeps_its_default(run, pytester):
    option = "def pytest_addoption(parser): parser.addoption('--bench', default='theirs')"
    pytester.makepyfile(**{"deep/down/conftest": option})
    source = "def test_it(request): assert request.config.getoption('--bench') == 'theirs'"
    run(source).assert_outcomes(passed=1)
