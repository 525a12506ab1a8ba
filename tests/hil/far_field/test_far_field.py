"""Calibration and holograms in a far field, judged by the emulator's truth."""

import json

import numpy as np
import pytest

import hil
from hil.benchfile.footprint import far_field_lacks, is_far_field
from hil.benchfile.inspection.review import review
from hil.benchfile.ordinary import ordinary_bench
from hil.calibrate.far_field.fitted import fitted_model
from hil_models.twin.model import BenchModel
from hil_sim.emulation.far_field import TrueFarField, wavefront_error_waves

TURNED = {"devices.camera.emulator.rotation_rad": 1.6, "devices.camera.emulator.flip": [True, False]}
BEFORE, AFTER = ["laser", "attenuator", "shutter", "beam", "slm"], ["meter_tap", "filter", "camera"]


def through(*names, **parts):
    """Edits that put other parts between the SLM and the camera."""
    edits = {"optics.path": [*BEFORE, *names, *AFTER]} | {
        f"optics.{name}": part for name, part in parts.items()
    }
    return edits if "lens" in names else edits | {"optics.lens": None}


def gap(length_m):
    return {"kind": "gap", "length_m": length_m}


def truth_of(bench):
    return TrueFarField(*(hil.emulators_of(bench)[name] for name in ("slm", "camera")))


def true_beam(bench):
    zero_px = bench.calibration.require(hil.FarFieldMap, "camera").zero_px
    return truth_of(bench).beam(tuple(np.subtract(zero_px, bench.view().region[:2]).round().astype(int)))


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    file = hil.load_bench("farfield-small", TURNED)
    return hil.run("calibrate", file, out=tmp_path_factory.mktemp("far") / "calibration")


def stored(calibration, edits=None, name="calibration.json"):
    return hil.load_bench(
        "farfield-small", TURNED | {"calibration.file": calibration.folder / name} | (edits or {})
    )


@pytest.fixture
def bench(calibration):
    with hil.open_bench(stored(calibration)) as bench:
        yield bench


def test_calibration_finds_the_truth(calibration, bench):
    metrics = calibration.metrics
    assert 100 < calibration.frames <= 250
    assert 0.01 < metrics["fit_residual"] < 0.06
    assert metrics["crosstalk_px"] == pytest.approx(0.6, abs=0.05)
    assert metrics["unmodulated"] == pytest.approx(0.02, abs=0.004)
    assert metrics["far_field_px"] == pytest.approx(532e-9 * 35e-3 * 1.022 / (8e-6 * 5.86e-6), rel=2e-3)
    error = bench.calibration.require(hil.Gamma, "slm").phase_rad - hil.emulators_of(bench)["slm"].response
    assert 0.001 < error.std() < 0.03
    assert bench.acquirer.frames < 20  # the facts came from the file


def test_the_exported_correction_flattens_the_wavefront(calibration, bench):
    true, correction = true_beam(bench), hil.read_flatness(calibration.folder / "wavefront.png")
    assert 1e-4 < wavefront_error_waves(true, np.exp(-1j * correction)) < 1 / 200
    assert 0.1 < wavefront_error_waves(true, np.ones(true.shape)) < 1


def test_an_array_is_even_on_new_frames(bench):
    result = bench.run("spots")
    assert result.passed and 0.0005 < result.metrics["spread"] < 0.005
    by_the_model_alone = result.outcome.exhibits[1].lines["spread"][0]
    assert 2 * result.metrics["spread"] < by_the_model_alone < 0.05
    truth = truth_of(bench)
    spots = truth.frame(result.outcome.arrays["codes"]).sum()
    bench.set_view(region=hil.Region(0, 0, *bench.camera.spec.shape))
    share = spots / truth.frame(np.zeros(bench.slm.spec.shape, int)).sum()
    assert 0.5 < 0.9 * share < result.metrics["efficiency"] < share


def test_spots_have_the_powers_asked_for(bench):
    places, powers = [(-40, 10), (30, 35), (5, -60), (60, -20)], np.array([1, 2, 3, 4])
    made = hil.make_spots(bench, places, powers)
    true = made.powers_in(truth_of(bench).frame(made.pattern.codes))
    assert true / true.sum() == pytest.approx(powers / 10, rel=0.012)


def test_a_deep_spot_is_in_focus_at_its_depth(bench):
    made = hil.make_spots(bench, [(-40, 30), (40, 30)], depths_m=[0, 2e-3], feedback=0)

    def peaks(other):
        other.set_view(region=bench.view().region)
        return [half.max() for half in np.array_split(truth_of(other).frame(made.pattern.codes), 2)]

    with hil.open_bench(
        hil.load_bench("farfield-small", TURNED | through("lens", "on", on=gap(2e-3)))
    ) as moved:
        here, there = peaks(bench), peaks(moved)
    assert there[1] == pytest.approx(here[0], rel=0.1)
    assert 0 < here[1] < 0.3 * here[0] and 0 < there[0] < 0.3 * there[1]


def test_a_flat_top(bench):
    result = bench.run("project")
    assert result.passed and 0.005 < result.metrics["plateau_rms"] < 0.02
    assert 0.5 < result.metrics["efficiency"] < 0.85


def test_bad_spots_and_shapes_are_refused(bench):
    for call, words in [
        (lambda: hil.make_spots(bench, [(3, 3)]), "the zero order reaches"),
        (lambda: hil.make_spots(bench, [(0, 500)]), "this bench reaches"),
        (lambda: hil.make_spots(bench, [(0, 50), (0, 52)]), "would merge"),
        (lambda: hil.make_spots(bench, [(0, 50)], powers=[1, 2]), "one for each"),
        (lambda: hil.make_spots(bench, [(0, 50)], powers=0), "above 0"),
        (lambda: hil.make_spots(bench, [(0, 50)], depths_m=1), "finer than the pixels"),
        (lambda: hil.spot_array(bench, (40, 40)), "do not fit"),
        (lambda: hil.make_shape(bench, [[0]]), "some above"),
        (lambda: hil.make_shape(bench, [[1]], width_px=900), "has room"),
        (lambda: bench.run("project", method="network"), "only `data` and `count`"),
    ]:
        with pytest.raises(hil.InputError, match=words):
            call()


@pytest.mark.parametrize("scenario", ["tm", "focus", "drift", "reconstruct"])
def test_a_links_scenarios_are_refused_in_the_dark(scenario):
    with hil.open_bench("farfield-small") as bench:
        with pytest.raises(hil.InputError, match="`spots`"):
            bench.run(scenario)
        assert bench.acquirer.frames == 0


def test_inspection_says_what_is_supported():
    lacks = review(hil.load_bench("farfield-small")).lacks
    assert {name for name, each in lacks.items() if not each} == {"health", "calibrate", "project", "spots"}
    short = hil.load_bench("farfield-small", {"optics.lens.focal_length_m": 0.01})
    assert "longer lens" in review(short).lacks["spots"][0]


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        (through(), "in an image of slm"),
        (through("far", far=gap(0.5)), "a lens that puts"),
        (through("lens", "far", far=gap(0.1)), "a lens that puts"),
        (through("lens", "stop", stop={"kind": "iris", "diameter_m": 1e-3}), "'stop' is an iris"),
        (through("lens", "glass", glass={"kind": "diffuser", "shape": [64, 64], "pitch_m": 1e-5}), "'glass'"),
    ],
)
def test_other_paths_are_no_far_field(edits, words):
    file = hil.load_bench("farfield-small", edits)
    assert not is_far_field(file) and words in far_field_lacks(file)


def test_the_model_names_a_part_that_it_lacks():
    with pytest.raises(hil.InputError, match="'fibre' is a Fibre"):
        BenchModel.of(hil.load_bench("fibre-small").layout, "slm", "camera")


def test_a_damaged_file_is_refused(calibration):
    table = json.loads((calibration.folder / "calibration.json").read_text(encoding="utf-8"))
    table["facts"]["slm"]["BeamField"]["real"].pop()
    (calibration.folder / "cut.json").write_text(json.dumps(table), encoding="utf-8")
    with pytest.raises(hil.InputError, match="damaged: its beam"):
        hil.run("spots", stored(calibration, name="cut.json"))


@pytest.mark.slow
def test_a_changed_bench_is_calibrated_again(calibration):
    result = hil.run("spots", stored(calibration, {"devices.slm.emulator.backplane_waves": 1.3}))
    assert result.passed and "calibrated again" in result.outcome.notes[0]


THIN_LENS = {"kind": "lens", "focal_length_m": 35e-3, "emulator": {"focal_length_m": "+2%"}}
IRIS = {"kind": "iris", "diameter_m": 1.2e-3, "emulator": {"diameter_m": "+3%"}}
OTHERS = {
    "thin lens": lambda: hil.load_bench(
        "farfield-small", through("a", "thin", "b", a=gap(0.03), thin=THIN_LENS, b=gap(0.037))
    ),
    "iris": lambda: hil.load_bench("farfield-small", through("stop", "lens", stop=IRIS)),
    **{f"ordinary {seed}": lambda seed=seed: ordinary_bench("farfield-small", seed) for seed in range(4)},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHERS)
def test_other_benches_give_even_spots(name):
    with hil.open_bench(OTHERS[name]()) as bench:
        found, falls = fitted_model(bench).beam().numpy(), hil.emulators_of(bench)["slm"].response[-1] < 0
        assert 0 < wavefront_error_waves(true_beam(bench), found.conj() if falls else found) < 1 / 50
        made = hil.make_spots(bench)
        assert 0.001 < made.spread_in(truth_of(bench).frame(made.pattern.codes)) < 0.01
