"""`calibration.json`. The two files of format 1 are from `hil calibrate` of the first release."""

import json
from collections import Counter
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import pytest

import hil
from hil.bench.facts import Gamma


def format_1(preset):
    return Path(__file__).with_name(f"format-1-{preset}.json")


def as_released(preset):
    """The fibre's preset has since become harder, and so another bench."""
    return Path(__file__).with_name("format-1-fibre-small.toml") if preset == "fibre-small" else preset


@cache
def migrated(preset):
    return hil.run("calibrate", as_released(preset), overrides={"calibration.file": format_1(preset)})


def format_2(preset):
    return json.loads(migrated(preset).outcome.files["calibration.json"])


def saved(table, folder):
    (path := folder / "calibration.json").write_text(json.dumps(table), encoding="utf-8")
    return {"calibration.file": path}


def numbers(value):
    if isinstance(value, dict | list):
        return [n for item in (value.values() if isinstance(value, dict) else value) for n in numbers(item)]
    return [value]


@pytest.mark.parametrize("preset", ["fibre-small", "d2nn-small"])
def test_every_figure_of_format_1_reaches_format_2(preset):
    old, new = json.loads(format_1(preset).read_text(encoding="utf-8")), format_2(preset)
    assert "calibrated again" not in " ".join(migrated(preset).outcome.notes)
    assert (old.pop("format"), new["format"], new["geometry"]) == (1, 2, old.pop("geometry"))
    del old["kind"]
    assert not Counter(numbers(old)) - Counter(numbers(new["facts"]))


def test_each_slm_gets_its_own_figures():
    old = json.loads(format_1("d2nn-small").read_text(encoding="utf-8"))
    for slm, panel, window in zip(("slm1", "slm2"), old["panels"], old["windows"], strict=False):
        facts = format_2("d2nn-small")["facts"][slm]
        assert (facts["Gamma"]["phase_rad"], facts["Registration"]) == (panel["phase_rad"], window)


@pytest.mark.parametrize("preset", ["fibre-small", "d2nn-small"])
def test_format_2_is_read_back_as_it_was_written(preset, tmp_path):
    again = hil.run("calibrate", as_released(preset), overrides=saved(format_2(preset), tmp_path))
    assert json.loads(again.outcome.files["calibration.json"]) == format_2(preset)
    assert again.frames <= migrated(preset).frames


@pytest.mark.parametrize(
    ("version", "preset", "place"),
    [
        *((1, "fibre-small", key) for key in ("sentinel", "phase_rad", "window")),
        *((1, "d2nn-small", key) for key in ("windows", "panels", "gaps_m", "lens_gaps_m")),
        *(
            (2, "fibre-small", f"facts.{key}")
            for key in ("camera.SentinelFrame.counts", "slm.Gamma.phase_rad")
        ),
        *(
            (2, "d2nn-small", f"facts.{key}")
            for key in ("camera.Gaps.lengths_m", "slm2.Flatness.weights_rad")
        ),
        (2, "d2nn-small", "facts.camera"),
    ],
)
def test_a_calibration_that_is_cut_short_is_called_damaged(tmp_path, version, preset, place):
    table = json.loads(format_1(preset).read_text(encoding="utf-8")) if version == 1 else format_2(preset)
    part = reduce(getitem, place.split("."), table)
    part.popitem() if isinstance(part, dict) else part.pop()
    with pytest.raises(hil.InputError, match=r"(?s)calibration\.json.*damaged"):
        hil.run("calibrate", preset, overrides=saved(table, tmp_path))


@pytest.mark.parametrize(
    ("made_on", "used_on"), [("fibre-small", "d2nn-small"), ("d2nn-small", "fibre-small")]
)
def test_a_file_from_the_other_kind_of_bench_is_refused(made_on, used_on):
    with pytest.raises(hil.InputError, match="is for another bench"):
        hil.run("calibrate", used_on, overrides={"calibration.file": format_1(made_on)})


def test_a_later_format_is_refused(tmp_path):
    with pytest.raises(hil.InputError, match="format: must be 1 or 2, not 3"):
        hil.run("calibrate", "fibre-small", overrides=saved({"format": 3}, tmp_path))


def test_a_wait_in_the_bench_file_comes_before_the_stored_one():
    overrides = {"calibration.file": format_1("fibre-small"), "devices.slm.setup.settle_s": 0.2}
    assert hil.run("calibrate", "fibre-small", overrides=overrides).metrics["settle_s"] == 0.2


def test_a_file_that_fails_its_check_leaves_no_facts():
    overrides = {
        "calibration.file": format_1("fibre-small"),
        "faults": [{"name": "flipped-axis", "frame": 0}],
    }
    with hil.open_bench("fibre-small", overrides=overrides) as bench:
        with pytest.raises(hil.BenchError, match="flipped"):
            bench.calibration.require(Gamma, "slm")
        assert not bench.calibration.facts()
