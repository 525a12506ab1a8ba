"""Every kind of file that version 0.2.0 wrote is still of use. The tests keep to what users can type."""

import json
import lzma
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

import hil
from hil.cli import app

RELEASE = "0.2.0"
GOOD_MATRIX = 0.95  # the prediction_correlation of so small a fibre scatters about the default limit


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent, tmp_path / "lab"))
    Path("tm/run.h5").write_bytes(lzma.decompress(Path("tm/run.h5.xz").read_bytes()))


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def succeed(line):
    ended = command(line)
    assert ended.exit_code == 0, ended.output
    return ended.output


def calibrated(bench):
    return {"calibration.file": f"{bench}-calibration/calibration.json"}


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def score(folder, metric):
    return read_json(f"{folder}/result.json")["metrics"][metric]


def epoch_times_s(checkpoint):
    """A safetensors file opens with the length of its JSON header, in eight bytes."""
    content = Path(checkpoint).read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return json.loads(header["__metadata__"]["optics-hil"])["details"]["history"]["seconds"]


@pytest.mark.parametrize(("bench", "metric"), [("fibre", "stroke_rad"), ("d2nn", "gap2_m")])
def test_a_stored_calibration_is_not_measured_again(bench, metric):
    folder = f"{bench}-calibration"
    result = hil.run("calibrate", f"{bench}.toml", overrides=calibrated(bench))
    assert result
    # Only what format 1 lacks is measured.
    assert result.frames < read_json(f"{folder}/result.json")["frames"]
    assert "calibrated again" not in " ".join(result.outcome.notes)
    assert result.metrics[metric] == pytest.approx(score(folder, metric))


def test_a_result_keeps_its_keys():
    """Only users' own scripts read result.json, and they must read old and new ones alike."""
    hil.run("tm", "fibre.toml", overrides=calibrated("fibre"), out="now", record=False)
    then, now = read_json("tm/result.json"), read_json("now/result.json")
    assert {key: type(now.get(key)) for key in then} == {key: type(value) for key, value in then.items()}
    assert now["metrics"].keys() >= then["metrics"].keys()


def test_a_record_gives_its_report():
    succeed("report tm")
    page = Path("tm/report.html").read_text(encoding="utf-8")
    assert f"{score('tm', 'prediction_correlation'):.4g}" in page
    assert "<img" in page


def test_a_record_is_compared_with_a_new_one():
    now = hil.run("tm", "fibre.toml", seed=1, out="now").metrics["prediction_correlation"]
    output = succeed("report tm now")
    assert f"prediction_correlation: {score('tm', 'prediction_correlation'):.6g} → {now:.6g}" in output
    assert RELEASE in Path("tm/comparison.html").read_text(encoding="utf-8")


def test_a_record_replays_or_names_the_version_that_can():
    with h5py.File("tm/run.h5") as record:
        assert record.attrs["optics_hil_record"] == 1
        assert "calibration/slm/phase_rad" in record
    ended = command("replay tm")
    assert ("as recorded" if ended.exit_code == 0 else RELEASE) in ended.output


def test_the_arrays_give_their_matrix():
    with np.load("tm/arrays.npz") as arrays:
        np.testing.assert_array_equal(hil.read_matrix("tm/arrays.npz", "matrix"), arrays["matrix"])
        np.testing.assert_array_equal(hil.read_array("tm/arrays.npz", "inputs"), arrays["inputs"])
        assert str(list(arrays["matrix"].shape)) in succeed("inspect tm/arrays.npz --key matrix")


# Since that release, the `correlation` of `project` has stopped counting a picture's edge.
@pytest.mark.parametrize(
    ("scenario", "metric"), [("reconstruct", "correlation"), ("project", "correlation_with_inverse")]
)
def test_weights_reach_their_score(scenario, metric):
    # With a new gamma table, black can round to the next code, which costs so small a network 0.03.
    result = hil.run(
        scenario, "fibre.toml", overrides=calibrated("fibre"), weights=f"{scenario}/weights.safetensors"
    )
    assert "epochs" not in result.metrics
    assert result.metrics[metric] == pytest.approx(score(scenario, metric), abs=0.03)


def test_masks_reach_their_score():
    untuned = dict.fromkeys(["adapt_epochs", "fine_tune_images", "region_images", "uncalibrated_images"], 0)
    # One epoch of training, in place of the stored masks, would score about 0.03 less.
    result = hil.run(
        "classify",
        "d2nn.toml",
        overrides=calibrated("d2nn"),
        masks="masks/masks.safetensors",
        epochs=1,
        **untuned,
    )
    assert result.metrics["ideal_accuracy"] == pytest.approx(score("masks", "accuracy"), abs=0.01)
    assert result.metrics["accuracy"] == pytest.approx(score("masks", "accuracy"), abs=0.1)


def test_training_goes_on_from_a_checkpoint():
    (first,) = epoch_times_s("interrupted/checkpoint.safetensors")
    succeed("train d2nn --bench d2nn.toml --out interrupted")
    times_s = epoch_times_s("interrupted/checkpoint.safetensors")
    assert (times_s[0], len(times_s)) == (first, 4)
    assert score("interrupted", "accuracy") == pytest.approx(score("masks", "accuracy"), abs=0.02)


def test_a_twin_runs_a_scenario():
    assert hil.run("tm", "twin/twin.toml").metrics["prediction_correlation"] > GOOD_MATRIX


@pytest.mark.long
def test_a_sweep_resumes():
    pytest.importorskip("distributed")
    kept, shown = read_json("sweep/points/00000.json"), []
    result = hil.run_sweep(
        "tm", "fibre.toml", "sweep", grid={"seed": [1, 2]}, progress=lambda _, *count: shown.append(count)
    )
    assert shown == [(1, 2), (2, 2)]
    first, second = result.rows
    assert read_json("sweep/points-format-1/00000.json") == kept
    assert first.metrics["prediction_correlation"] == pytest.approx(
        kept["metrics"]["prediction_correlation"], abs=0.02
    )
    assert second.metrics["prediction_correlation"] > GOOD_MATRIX
