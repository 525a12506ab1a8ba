"""Training on the bench, and using the weights again."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import hil
from hil.cli import app

FEW = {"count": 16, "train_count": 1000}


@pytest.fixture(scope="module")
def opened():
    with hil.open_bench("fibre-small") as bench:
        bench.run("tm")
        yield bench


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    command = ["train", "refined", "--bench", "fibre-small", "--out", str(folder)]
    outcome = CliRunner().invoke(app, [*command, "--set", "scenarios.reconstruct.task=phase"])
    assert outcome.exit_code == 0, outcome.output
    return folder


def test_saved_weights_serve_a_later_run_without_a_matrix(trained):
    first = json.loads((trained / "result.json").read_text(encoding="utf-8"))
    again = hil.run("reconstruct", "fibre-small", task="phase", weights=trained / "weights.safetensors")
    assert again.metrics["correlation"] == pytest.approx(first["metrics"]["correlation"], abs=0.005)
    assert again.frames < first["frames"] / 3


@pytest.mark.parametrize(
    ("overrides", "task", "named"),
    [
        ({"optics.fibre.core_diameter_m": 16e-6}, "phase", "fibre.core_diameter_m is 1.5e-05 in the file"),
        ({}, "amplitude", "task is phase in the file"),
        ({"devices.camera.emulator.offset_px": [9.0, 0.0]}, "phase", "the camera's window"),
    ],
)
def test_weights_for_another_bench_are_refused_by_name(trained, overrides, task, named):
    weights = trained / "weights.safetensors"
    with pytest.raises(hil.InputError, match=named):
        hil.run("reconstruct", "fibre-small", overrides=overrides, task=task, weights=weights)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [(["vg"], "vgg"), (["d2nn", "--seed", "1"], "--seed"), (["d2nn", "--device", "gpu"], "'gpu'")],
)
def test_bad_arguments_to_train_are_named(arguments, named):
    outcome = CliRunner().invoke(app, ["train", *arguments, "--bench", "d2nn-small"])
    assert outcome.exit_code == 2
    assert named in outcome.output


def test_camera_pairs_need_no_matrix():
    result = hil.run("reconstruct", "fibre-small", method="linear", pairs="camera", count=16, train_count=600)
    assert result.metrics["gain_over_mean_image"] > 0.25
    assert "model_error" not in result.metrics


def test_plane_waves_are_learnt_but_do_not_transfer(opened):
    options = {"method": "dense", "task": "phase", "epochs": 12, "learning_rate": 0.01, **FEW}
    waves = opened.run("reconstruct", training="plane-waves", **options).metrics
    letters = opened.run("reconstruct", **options).metrics
    assert waves["correlation"] < 0.4 < waves["validation_correlation"]
    assert letters["drawings_correlation"] > waves["drawings_correlation"] + 0.3


def test_a_vgg_trains_and_is_scored_on_a_transfer_set(opened, tmp_path):
    path = tmp_path / "digits.npy"
    np.save(path, hil.load_images(None, "test", digits_only=True).images[:20])
    size = {"width": 8, "blocks": 2, "side": 7, "learning_rate": 0.01, "batch_size": 16}
    metrics = opened.run("reconstruct", method="vgg", transfer=[path], **size, **FEW).metrics
    assert metrics["gain_over_mean_image"] > 0.05
    assert metrics["transfer_correlation"] > 0.6


def test_a_projection_network_nears_the_inverse_that_it_imitates(opened, tmp_path):
    inverse = opened.run("project", method="inverse").metrics
    network = opened.run("project", out=tmp_path, method="network", train_count=2000).metrics
    again = opened.run("project", method="network", weights=tmp_path / "weights.safetensors").metrics
    assert network["correlation_with_inverse"] > network["correlation"] > inverse["correlation"] - 0.1
    assert again["correlation"] == pytest.approx(network["correlation"], abs=0.005)


def test_a_blank_test_image_is_refused_before_any_frame(opened, tmp_path):
    np.save(path := tmp_path / "blank.npy", np.zeros((10, 28, 28), np.uint8))
    frames = opened.acquirer.frames
    with pytest.raises(hil.InputError, match="one grey"):
        opened.run("reconstruct", data=path)
    assert opened.acquirer.frames == frames
