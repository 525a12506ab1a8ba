from dataclasses import replace

import pytest
import torch
from safetensors.torch import save_file

from hil_devices.errors import InputError
from hil_models.learning.training import Checkpoint, Recipe, split, train
from hil_models.learning.weights import Weights, load_weights, save_weights

RECIPE = Recipe(epochs=4, batch_size=16, learning_rate=0.2, validation=20)
GEOMETRY = {"wavelength_m": 532e-9, "camera.shape": (64, 64)}


def fit(recipe=RECIPE, offset=0.0, **options):
    torch.manual_seed(0)
    inputs = torch.randn(200, 3)
    model = torch.nn.Linear(3, 1)
    history = train(
        model,
        [inputs, inputs @ torch.tensor([[1.0], [-1.0], [0.5]]) + offset],
        lambda x, y: (model(x + 0.01 * torch.randn_like(x)) - y).square().mean(),
        lambda x, y: -(model(x) - y).square()[:, 0],
        recipe,
        **options,
    )
    return model, history


def test_training_finds_a_linear_map():
    model, history = fit(replace(RECIPE, epochs=12))
    assert model.weight[0].tolist() == pytest.approx([1, -1, 0.5], abs=0.01)
    assert history.epoch == list(range(1, 13))
    assert history.score[-1] > history.score[0]


def test_validation_examples_are_never_trained_on():
    training, held_out = split(200, RECIPE)
    assert len(held_out) == 20
    assert sorted([*training, *held_out]) == list(range(200))


def test_a_parameter_can_have_its_own_rate():
    model, _ = fit(replace(RECIPE, rates={"bias": 0.0}), offset=5.0)
    assert abs(model.bias.item()) < 1


def test_an_interrupted_run_resumes_to_the_same_bits(tmp_path):
    def interrupt(step, steps):
        if step == 30:
            raise KeyboardInterrupt

    checkpoint = Checkpoint(tmp_path / "checkpoint.safetensors", GEOMETRY)
    assert fit(checkpoint=checkpoint, max_seconds=0)[1].epoch == [1 / 12]
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=checkpoint, progress=interrupt)
    seen = []
    resumed, history = fit(checkpoint=checkpoint, progress=lambda step, steps: seen.append(step))
    whole, whole_history = fit()
    assert seen[0] == 25
    assert torch.equal(resumed.weight, whole.weight)
    assert history.score[1:] == whole_history.score


@pytest.mark.parametrize(
    ("change", "named"),
    [({"recipe": replace(RECIPE, batch_size=8)}, "batch_size"), ({"offset": 1.0}, "examples")],
)
def test_another_runs_checkpoint_is_refused_and_kept(tmp_path, change, named):
    checkpoint = Checkpoint(tmp_path / "checkpoint.safetensors", GEOMETRY)
    fit(checkpoint=checkpoint)
    before = checkpoint.path.read_bytes()
    with pytest.raises(InputError, match=named):
        fit(checkpoint=checkpoint, **change)
    assert checkpoint.path.read_bytes() == before


def test_divergence_is_reported():
    with pytest.raises(InputError, match="diverged"):
        fit(offset=float("inf"))


def test_weights_come_back_only_on_their_own_bench(tmp_path):
    path = tmp_path / "weights.safetensors"
    matrix = torch.randn(3, 2, dtype=torch.complex64).mH
    save_weights(path, Weights("toy", {"matrix": matrix}, GEOMETRY, {"width": 2}))
    loaded = load_weights(path, "toy", GEOMETRY)
    assert torch.equal(loaded.tensors["matrix"], matrix)
    assert loaded.details == {"width": 2}
    with pytest.raises(InputError, match=r"camera.shape is \[64, 64\] in the file and \[32, 32\] here"):
        load_weights(path, "toy", GEOMETRY | {"camera.shape": (32, 32)})
    with pytest.raises(InputError, match="holds toy weights"):
        load_weights(path, "d2nn")


def test_foreign_truncated_and_missing_files_are_refused(tmp_path):
    path = tmp_path / "weights.safetensors"
    with pytest.raises(InputError, match="cannot be read"):
        load_weights(path, "toy")
    save_file({"x": torch.ones(9)}, path)
    with pytest.raises(InputError, match="not written by optics-hil"):
        load_weights(path, "toy")
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(InputError, match="cannot be read"):
        load_weights(path, "toy")
