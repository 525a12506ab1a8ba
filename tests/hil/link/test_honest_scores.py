"""A fibre's scores count only what the picture shows, and only pictures that are new to the model."""

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import hil

SMALL = {"count": 16, "train_count": 300}
LOWERED = {f"limits.{name}.correlation": {"min": -1.0} for name in ("reconstruct", "project")}
LEARNERS = [("reconstruct", {"method": "dense"}), ("project", {"method": "network"})]


@pytest.fixture(scope="module")
def opened():
    with hil.open_bench("fibre-small", overrides=LOWERED) as bench:
        bench.run("tm")
        yield bench


@pytest.fixture(scope="module")
def letters():
    return hil.load_images(None, "test").images[:400]


def saved(path, **arrays):
    np.savez(path, **arrays)
    return path


def refused(bench, message, scenario, **options):
    frames = bench.acquirer.frames
    with pytest.raises(hil.InputError, match=message):
        bench.run(scenario, **options)
    assert bench.acquirer.frames == frames


def test_a_plain_picture_is_refused(opened, tmp_path):
    white = saved(tmp_path / "a.npz", images=np.full((1, 40, 40), 255, np.uint8))
    refused(opened, "no contrast to correlate with", "project", data=white)


def test_a_nearly_plain_picture_gets_no_credit_for_its_edge(opened, letters, tmp_path):
    faint = saved(tmp_path / "a.npz", images=250 + letters[:4] // 64)
    assert opened.run("project", data=faint).metrics["correlation"] < 0.3
    bold = saved(tmp_path / "b.npz", images=letters[:4])
    assert opened.run("project", data=bold).metrics["correlation"] == pytest.approx(0.97, abs=0.02)


@pytest.mark.parametrize(("scenario", "method"), LEARNERS)
def test_a_test_set_that_is_trained_on_is_refused(opened, letters, tmp_path, scenario, method):
    same = saved(tmp_path / "a.npz", x_train=letters[:100], x_test=letters[:100])
    refused(opened, "every test image is a copy", scenario, data=same, **method, **SMALL)


def test_a_transfer_set_that_is_trained_on_is_refused(opened, letters, tmp_path):
    data = saved(tmp_path / "a.npz", x_train=letters[:100], x_test=letters[100:])
    transfer = [saved(tmp_path / "b.npz", images=letters[:20])]
    refused(opened, r"b\.npz: every test image", "reconstruct", data=data, transfer=transfer, **SMALL)


@pytest.mark.parametrize(("scenario", "method"), LEARNERS)
def test_stored_weights_are_not_scored_on_their_training_images(opened, letters, tmp_path, scenario, method):
    data = saved(tmp_path / "a.npz", x_train=letters[:300], x_test=letters[300:])
    files = opened.run(scenario, data=data, epochs=1, **method, **SMALL).outcome.files
    (weights := tmp_path / "weights.safetensors").write_bytes(files[weights.name])
    mixed = saved(tmp_path / "b.npz", x_test=letters[290:305])
    notes = " ".join(opened.run(scenario, data=mixed, weights=weights, **method).outcome.notes)
    assert "10 of the 15 test images" in notes and "5 images from" in notes

    # Weights that list no images still load, and the data's own training part is kept out.
    with safe_open(weights, "np") as file:
        header = file.metadata()
    tensors = {name: tensor for name, tensor in load_file(weights).items() if name != "trained_on"}
    save_file(tensors, unlisted := tmp_path / "unlisted.safetensors", header)
    overlapping = saved(tmp_path / "c.npz", x_train=letters[:300], x_test=letters[297:305])
    notes = " ".join(opened.run(scenario, data=overlapping, weights=unlisted, **method).outcome.notes)
    assert "3 of the 8 test images" in notes


@pytest.mark.parametrize(("scenario", "method"), LEARNERS)
def test_a_network_that_learnt_nothing_fails_whatever_the_limit(opened, scenario, method):
    result = opened.run(scenario, learning_rate=1e-9, epochs=1, **method, **SMALL)
    assert result.failures == ["unbeaten_baselines = 1, but must be ≤ 0"]


def test_a_transfer_set_must_beat_its_own_baseline(opened, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(9, 28, 28))
    alike = saved(tmp_path / "a.npz", images=((3 * noise[0] + noise[1:]) // 4).astype(np.uint8))
    result = opened.run("reconstruct", method="linear", transfer=[alike], count=16)
    notes = " ".join(result.outcome.notes)
    assert not result.passed and result.metrics["unbeaten_baselines"] == 1
    assert "transfer_1_correlation is no better than the mean of the other test images" in notes


def test_validation_holds_out_pictures_and_not_their_copies(opened, tmp_path):
    """Noise cannot be guessed from other noise, so any score above chance is remembered."""
    noise = np.random.default_rng(0).integers(256, size=(14, 28, 28), dtype=np.uint8)
    data = saved(tmp_path / "a.npz", x_train=np.tile(noise[:10], (30, 1, 1)), x_test=noise[10:])
    result = opened.run("reconstruct", method="dense", data=data, epochs=20, learning_rate=0.01, **SMALL)
    assert abs(result.metrics["validation_correlation"]) < 0.15


@pytest.mark.parametrize(
    ("scenario", "options", "named"),
    [
        ("reconstruct", {"method": "resnet", "width": 512, "side": 128}, "weights of a resnet.*width = 512"),
        ("reconstruct", {"method": "vgg", "side": 128, "batch_size": 2000}, "batch_size = 2000"),
        ("project", {"method": "network", "network": "vgg", "width": 8192}, "width = 8192"),
    ],
)
def test_a_network_beyond_the_memory_limit_is_refused(opened, scenario, options, named):
    refused(opened, f"the limit is 16 GiB.*{named}", scenario, **options)


@pytest.mark.parametrize(
    ("scenario", "options", "named"),
    [
        ("reconstruct", {"train_count": 200_000}, "train_count = 200,000"),
        ("reconstruct", {"method": "linear"}, '"linear"'),
        ("project", {"count": 2000}, "count = 2,000"),
    ],
)
def test_pairs_and_frames_beyond_the_memory_limit_are_refused(monkeypatch, scenario, options, named):
    """The sizes are those of a fibre with some 20,000 modes, which would take long to emulate."""
    monkeypatch.setattr(f"hil.scenarios.{scenario}.planned_sizes", lambda bench: (200, 80_000, 800**2))
    with hil.open_bench("fibre-small") as bench:
        refused(bench, f"the limit is 16 GiB.*{named}", scenario, **options)
