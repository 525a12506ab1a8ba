"""`hil inspect` finds what cannot work, and its values cure all of it in one round."""

import json
import shlex

import pytest
from typer.testing import CliRunner

import hil
from hil.benchfile import preset_names
from hil.benchfile.inspection import budget
from hil.benchfile.inspection.review import review
from hil.benchfile.loading import look_at_bench
from hil.benchfile.ordinary import ordinary_bench
from hil.cli import app

PATH = list(look_at_bench("fibre-small").path)


def without(*parts):
    return {"optics.path": [name for name in PATH if name not in parts]} | {
        f"optics.{name}": None for name in parts
    }


NO_ARM = without("reference") | {"devices.reference_shutter": None}


def reviewed(edits, bench="fibre-small"):
    return review(look_at_bench(bench, edits))


def cli(*arguments):
    result = CliRunner().invoke(app, [str(each) for each in arguments])
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("preset", preset_names())
def test_a_preset_has_no_finding_and_init_lists_it(preset):
    assert reviewed({}, preset).findings == []
    assert preset in "".join(cli("init", "--help").split()).split("Oneof")[1].split(".")[0].split(",")


CASES = [
    ({"devices.slm.shape": [100, 256]}, "optics.input_relay.magnification", "slm has 100"),
    ({"devices.slm.shape": [48, 48]}, "devices.slm.shape", "slm has 48"),
    ({"devices.slm.pitch_m": 40e-6}, "optics.input_relay.magnification", "too fine"),
    (without("input_relay"), "optics.relay.magnification", "too fine"),
    ({"optics.beam": {"waist_m": 3e-4}}, "optics.beam.waist_m", "too narrow"),
    ({"optics.beam.tilt_rad": [0.04, 0]}, "optics.beam.tilt_rad", "less than 0.5"),
    ({"devices.camera.pitch_m": 1.5e-6}, "optics.output_relay.magnification", "sensor has 128"),
    ({"devices.camera.setup.window": [9, 9, 40, 40]}, "optics.output_relay.magnification", "window has 40"),
    ({"devices.camera.pitch_m": 8e-6}, "optics.output_relay.magnification", "holography needs"),
    ({"devices.camera.setup.binning": 2} | NO_ARM, "optics.output_relay.magnification", "a matrix needs"),
    (
        {"devices.defocused_camera.pitch_m": 2e-5},
        "optics.defocused_camera_relay.magnification",
        "undersampled",
    ),
    ({"optics.defocus": {"kind": "gap", "length_m": 2e-4}}, "optics.defocus.length_m", "too small"),
    ({"optics.defocus": {"kind": "gap", "length_m": 0.017}}, "optics.defocus.length_m", "too wide"),
    (without("analyser"), "optics.polariser.kind", "no polariser"),
    ({"calibration.input_px": 60}, "calibration.input_px", "a matrix needs 4"),
    ({"calibration.input_px": 20}, "calibration.input_px", "to control the fibre"),
    ({"devices.laser.setup.power_w": 0.1}, "devices.laser.setup.power_w", "0.002 W on the sample"),
    ({"devices.laser.setup.power_w": 0}, "devices.laser.setup.power_w", "no power"),
    ({"optics.camera_tap.transmission": 1}, "optics.camera_tap.transmission", "from defocused_camera"),
    ({"optics.filter.transmission": 5e-4}, "optics.filter.transmission", "much light on camera: a focus"),
    ({"optics.filter.transmission": 1e-8}, "optics.filter.transmission", "little light on camera"),
    (without("filter"), "optics.camera_attenuator.transmission", "much light on camera"),
    ({"optics.attenuator.transmission": 1e-10}, "optics.filter.transmission", "little light on camera"),
    (
        {"devices.defocused_camera.quantum_efficiency": 1e-4},
        "optics.filter.transmission",
        "little light on defocused_camera",
    ),
    ({"devices.camera.exposure_range_s": [1e-3, 1e-2]}, "devices.camera.exposure_range_s", "span too little"),
    ({"optics.reference.waist_m": 1e-4}, "optics.reference.waist_m", "too narrow"),
    ({"optics.reference.share": 1e-7}, "optics.reference.share", "as bright"),
    ({"optics.reference.share": 1e-2}, "optics.reference.share", "as bright"),
    ({"devices.meter.max_power_w": 1e-5}, "optics.meter_attenuator.transmission", "range ends"),
    ({"devices.meter.wavelength_range_m": [7e-7, 2e-6]}, "devices.meter.wavelength_range_m", "532 nm"),
    ({"scenarios.tm.method": "holography"} | NO_ARM, "scenarios.tm.method", "reference arm"),
    ({"scenarios.tm": {"method": "phase-stepping", "steps": 2}}, "scenarios.tm.steps", "at least 3"),
    ({"optics.fibre.emulator.na": 0.1}, "optics.fibre.emulator.na", "would use 0.1"),
]
BIG = {"optics.fibre": {"core_diameter_m": 105e-6, "na": 0.22, "length_m": 1}}
OTHER_CASES = [
    ("fibre", {"calibration.input_px": 2}, "calibration.input_px", "allows 8,192"),
    (
        "fibre",
        BIG | {"scenarios.tm": {"method": "intensity", "sampling": 32}},
        "calibration.input_px",
        "can hold",
    ),
    ("fibre", BIG | {"wavelength_m": 405e-9}, "optics.fibre.core_diameter_m", "6,000 can be emulated"),
    ("fibre-dmd", {"devices.dmd.pitch_m": 9e-6}, "optics.input_relay.magnification", "too fine"),
    ("fibre-dmd", {"optics.beam.tilt_rad": [0.008, 0]}, "optics.beam.tilt_rad", "Lee hologram"),
    (
        "d2nn",
        {"optics.splitter1": {"kind": "polariser", "angle_rad": 1.57}},
        "optics.splitter1.angle_rad",
        "crossed",
    ),
]


@pytest.mark.parametrize(
    ("bench", "edits", "key", "words"), [("fibre-small", *c) for c in CASES] + OTHER_CASES
)
def test_a_mistake_is_named_and_one_round_cures_it(bench, edits, key, words):
    found = reviewed(edits, bench)
    assert any(each.key == key and words in each.problem for each in found.findings), found.findings
    assert "safety.max_power_w" not in found.changes
    assert review(hil.load_bench(hil.load_bench(bench, edits), found.changes)).findings == []


def test_suggested_values_leave_room_for_figures_that_are_off():
    edits = {"devices.camera.pitch_m": 12e-6, "optics.filter.transmission": 1e-2} | NO_ARM
    cured = hil.load_bench("fibre-small", edits | reviewed(edits).changes)
    relay, fibre, dimmer = (cured.parts[name] for name in ("output_relay", "fibre", "filter"))
    for zoom, na, light in ((0.9, 1.1, 3), (1.1, 0.9, 1 / 3)):
        off = {
            "optics.output_relay": {"kind": "relay", "magnification": zoom * relay.magnification},
            "optics.fibre": {"core_diameter_m": fibre.core_diameter_m, "na": na * fibre.na, "length_m": 1},
            "optics.filter": {"kind": "attenuator", "transmission": light * dimmer.transmission},
        }
        assert review(hil.load_bench(cured, off)).findings == []


def test_an_ordinary_truth_is_no_finding_and_moves_with_its_figure():
    assert all(review(ordinary_bench("fibre-small", seed)).findings == [] for seed in range(5))
    relay = {"kind": "relay", "magnification": 5, "emulator": {"magnification": 5.25}}
    changes = reviewed({"optics.output_relay": relay}).changes
    truth, nominal = (changes[f"optics.output_relay.{key}magnification"] for key in ("emulator.", ""))
    assert truth / nominal == pytest.approx(1.05, abs=0.01)


def test_what_no_value_cures_is_still_reported():
    (faint, *_) = reviewed({"safety.max_power_w": 1e-14}).findings[1:]
    assert "more sensitive camera" in faint.problem and not faint.changes
    lens = {"optics.gap2": {"kind": "lens", "focal_length_m": 1e-3}}
    assert "cannot be emulated" in reviewed(lens, "d2nn-small").findings[0].problem


def test_nothing_is_guessed_about_light_that_passes_an_unread_part():
    edits = {"optics.filter": {"kind": "theirs:Filter"}, "devices.slm.shape": [100, 256]}
    found = reviewed(edits)
    assert [each.key for each in found.findings] == ["optics.input_relay.magnification"]
    assert "passes filter" in found.not_judged[0]


@pytest.mark.parametrize(
    ("bench", "edits", "lacking"),
    [
        ("fibre-small", {}, {"classify": "a DMD and then"}),
        ("fibre-small", {"calibration.input_px": 3}, {"classify": "", "reconstruct": "inputs of 4 pixels"}),
        ("fibre-small", {"calibration.input_px": 3, "scenarios.reconstruct.task": "phase"}, {"classify": ""}),
        ("fibre-dmd", {"optics.beam.tilt_rad": [0, 0]}, {"classify": "", "reconstruct": "cannot send greys"}),
    ],
)
def test_it_says_what_each_scenario_lacks(bench, edits, lacking):
    lacks = {name: " ".join(each) for name, each in reviewed(edits, bench).lacks.items() if each}
    assert ("is a Fibre" if bench == "fibre-small" else "an SLM") in lacks.pop("spots")
    assert lacks.keys() == lacking.keys()
    assert all(words in lacks[name] for name, words in lacking.items())


@pytest.mark.parametrize(
    "edits",
    [
        {},
        {"optics.splitter1": {"kind": "lens", "focal_length_m": 1}},
        {"optics.splitter1": {"kind": "iris", "diameter_m": 1e-3}},
        {"scenarios.classify.mask_px": 300},
    ],
)
def test_classify_lacks_something_exactly_when_it_would_refuse(edits):
    from hil.benchfile.scenarios.shipped import SHIPPED
    from hil.calibrate.d2nn.design import nominal_optics

    file = hil.load_bench("d2nn-small", edits)
    assert bool(review(file).lacks["classify"]) == bool(edits)
    if edits:
        with pytest.raises(hil.InputError):
            nominal_optics(file, SHIPPED["classify"].options_for(file))


def after_one_round(folder, preset, *edits):
    """A user's way: `hil init`, some edits, and the options that `hil inspect` then prints."""
    path = folder / "lab.toml"
    assert "hil inspect" in cli("init", preset, path)
    options = [f"--set={edit}" for edit in edits]
    _, _, suggested = cli("inspect", path, *options).partition("to try them all:")
    options += shlex.split(suggested.partition("\n")[0])
    after = json.loads(cli("inspect", path, "--json", *options))
    assert after["findings"] == [] and {"tm", "focus"} <= {*after["supports"]}
    return hil.load_bench(path, [each.removeprefix("--set=") for each in options if each != "--set"])


def test_one_round_gives_a_bench_that_calibrates_with_the_light_foreseen(tmp_path):
    edits = ["wavelength_m=1064e-9", "optics.fibre.core_diameter_m=36e-6", "optics.filter.transmission=0.1"]
    with hil.open_bench(after_one_round(tmp_path, "fibre-small", *edits)) as bench:
        assert bench.run("calibrate").passed
        phases = bench.rng("speckle").uniform(0, 6.28, (4, 24, 32))
        counts = bench.measure([bench.phase_pattern(phase, zoom=8) for phase in phases]).sum() / len(phases)
        file, exposure_s = bench.file, bench.view().exposure_s
    foreseen = 4095 * exposure_s / budget.filling_s(file, "camera", budget.power_w(file, "camera"))
    assert 0.5 < counts / foreseen < 2


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["fibre-small", "fibre"])
def test_a_105_micron_fibre_at_1064_nm_works_after_one_round(tmp_path, preset):
    edits = ["wavelength_m=1064e-9", "optics.fibre.core_diameter_m=105e-6"]
    with hil.open_bench(after_one_round(tmp_path, preset, *edits)) as bench:
        for scenario in ("tm", "focus"):
            assert (result := bench.run(scenario)).passed, result


@pytest.mark.parametrize(
    ("edits", "key"),
    [
        ({"optics.filter.transmission": 1}, "optics.filter.transmission"),
        ({"devices.camera.pitch_m": 20e-6}, "optics.output_relay.magnification"),
        ({"calibration.input_px": 1}, "calibration.input_px"),
    ],
)
def test_a_scatterer_is_judged_too_and_may_overfill_its_camera(edits, key):
    found = reviewed(edits, "scatter-small")
    assert [each.key for each in found.findings] == [key]
    assert reviewed(edits | found.changes, "scatter-small").findings == []
