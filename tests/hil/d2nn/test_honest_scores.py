"""A diffractive network passes only by learning, on images and a bench that can show it."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import hil
from hil.calibrate.d2nn.design import nominal_optics
from hil.cli import app
from hil.scenarios import find_scenario

BRIEF = {"adapt_epochs": 0, "fine_tune_images": 0, "region_images": 0, "uncalibrated_images": 0}
PATH = list(hil.load_bench("d2nn-small").path)


@pytest.fixture(scope="module")
def digits():
    drawn = hil.load_images(None, "test", digits_only=True, side=14)
    return drawn.images, drawn.labels


@pytest.fixture(autouse=True)
def plain_reports(monkeypatch):
    """Drawing a report takes longer than these runs."""
    monkeypatch.setattr(
        "hil.results.report.write_report", lambda results, path: path.write_text(str(results[0].passed))
    )


def saved(path, training, test):
    np.savez(path, x_train=training[0], y_train=training[1], x_test=test[0], y_test=test[1])
    return path


def train(folder, *keys, **options):
    options = {"epochs": 3, "train_images": 600, "batch_size": 50} | options
    settings = [*keys, *(f"scenarios.classify.{key}={value}" for key, value in options.items())]
    command = ["train", "d2nn", "--bench", "d2nn-small", "--out", str(folder)]
    return CliRunner().invoke(app, [*command, *(word for key in settings for word in ("--set", key))])


def verdicts(outcome, folder):
    """What the exit status, result.json and the report each say."""
    result = json.loads((folder / "result.json").read_text())
    return outcome.exit_code, result["passed"], (folder / "report.html").read_text()


def refused(message, overrides=(), **options):
    with hil.open_bench("d2nn-small", overrides=overrides) as bench:
        with pytest.raises(hil.InputError, match=message):
            bench.run("classify", **options)
        assert bench.acquirer.frames == 0


@pytest.fixture
def data(digits, tmp_path):
    images, labels = digits
    return saved(tmp_path / "data.npz", (images[:600], labels[:600]), (images[600:], labels[600:]))


def test_random_labels_are_no_better_than_the_commonest_class(digits, tmp_path):
    labels = (np.random.default_rng(0).random(600) > 0.92).astype(int)
    path = saved(tmp_path / "a.npz", (digits[0][:500], labels[:500]), (digits[0][500:600], labels[500:]))
    result = hil.run("classify", "d2nn-small", data=path, **BRIEF)
    assert result.metrics["accuracy"] > 0.8
    assert result.failures == ["unbeaten_baselines = 1, but must be ≤ 0"]
    assert result.metrics["baseline"] == np.mean(labels[500:] == 0)
    assert "no better than always naming the commonest class" in " ".join(result.outcome.notes)


@pytest.mark.parametrize("gain_and_noise", [(1.0, 0), (0.8, 3)])
def test_a_set_of_copies_is_refused(digits, tmp_path, gain_and_noise):
    (images, labels), (gain, noise) = (each[:300] for each in digits), gain_and_noise
    copies = (gain * images + np.random.default_rng(0).uniform(0, noise, images.shape)).astype(np.uint8)
    refused("every test image is a copy", data=saved(tmp_path / "a.npz", (images, labels), (copies, labels)))
    np.savez(tmp_path / "b.npz", images=np.tile(images[:10], (30, 1, 1)), labels=np.tile(labels[:10], 30))
    refused("every test image is a copy", data=tmp_path / "b.npz")


def test_images_that_stored_masks_have_seen_are_left_out_and_counted(digits, data, tmp_path):
    assert train(tmp_path / "first", data=data).exit_code == 0
    images, labels = digits
    test = np.r_[0:40, 600:660, 600:610]
    other = saved(tmp_path / "b.npz", (images[1000:1600], labels[1000:1600]), (images[test], labels[test]))
    output = train(tmp_path / "second", data=other, masks=tmp_path / "first/masks.safetensors").output
    assert "with 60 test images" in output
    assert "40 of the 110 test images" in output and "10 of the 110 test images" in output


def test_masks_that_learnt_nothing_fail_whatever_the_limit(data, tmp_path):
    """On 1,400 images the first lenses are clearly better than the commonest class, by their shape alone."""
    lowered = ["limits.classify.accuracy={min=0.0}"]
    for name, keys in (("default", []), ("lowered", lowered)):
        outcome = train(tmp_path / name, *keys, data=data, learning_rate=1e-9, epochs=1, test_images=1400)
        assert verdicts(outcome, tmp_path / name) == (1, False, "False")
        assert "no better than the untrained network" in outcome.output


@pytest.mark.parametrize("moment", ["before the report", "during the report", "during the first checkpoint"])
def test_a_killed_training_is_finished_by_the_same_command(data, tmp_path, monkeypatch, moment):
    def killed(_, path):
        if moment == "during the report":
            path.write_text("<!doctype")
        raise KeyboardInterrupt

    folder, masks = tmp_path / "out", None
    if moment == "during the first checkpoint":
        folder.mkdir()
        (folder / "checkpoint.safetensors.partial").write_bytes(b"cut")
    else:
        with monkeypatch.context() as patch:
            patch.setattr("hil.results.report.write_report", killed)
            assert train(folder, data=data).exit_code
        masks = (folder / "masks.safetensors").read_bytes()
        assert "another training run" in train(folder, data=data, epochs=4).output
    assert verdicts(train(folder, data=data), folder) == (0, True, "True")
    assert masks in (None, (folder / "masks.safetensors").read_bytes())
    assert "never overwritten" in train(folder, data=data).output


def with_part(before, **table):
    at = PATH.index(before)
    return {"optics.extra": table, "optics.path": [*PATH[:at], "extra", *PATH[at:]]}


@pytest.mark.parametrize(
    "keys",
    [
        with_part("dmd", kind="beam", waist_m=2e-4),
        with_part("dmd", kind="beam", waist_m=0.1, tilt_rad=[0.0, 1e-3]),
        with_part("filter", kind="diffuser", shape=[64, 64], pitch_m=1e-5),
        with_part("slm2", kind="wave-plate", retardance_waves=0.5, angle_rad=0.4),
    ],
)
def test_a_part_that_the_model_lacks_is_refused_by_name(keys):
    refused(r"optics\.extra: the diffractive network's model does not have", keys)


@pytest.mark.parametrize(
    "keys",
    [with_part("dmd", kind="beam", waist_m=0.01), with_part("filter", kind="polariser", angle_rad=0.4)],
)
def test_a_part_that_only_dims_the_light_is_allowed(keys):
    file = hil.load_bench("d2nn-small", keys)
    assert nominal_optics(file, find_scenario("classify").options_for(file)).gaps_m == (0.033, 0.05, 0.031)


def test_a_batch_beyond_the_memory_limit_is_refused():
    options = {"image_side": 64, "image_px": 64, "levels": 256, "schedule": "equal", "batch_size": 10**6}
    refused("the limit is 16 GiB.*batch_size = 1000000, levels = 256", **options)


def test_frames_beyond_the_memory_limit_are_refused():
    large = {"devices.camera.shape": [4800, 4800]}
    refused("the limit is 16 GiB.*region_images = 4000", large, camera_px=1200, region_images=4000)
