"""The diffractive network's model: the fast path against the plain one, and what is built on it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from hil_devices.codecs import GammaTable
from hil_models.d2nn.budget import imperfect
from hil_models.d2nn.fast import FastPath
from hil_models.d2nn.learning import Hardening, learn, tune_regions
from hil_models.d2nn.lenses import imaging_settings, solve_gaps, system
from hil_models.d2nn.network import Network
from hil_models.d2nn.optics import Encoding, Optics
from hil_models.d2nn.readout import Readout
from hil_models.d2nn.slm_response import SlmResponse
from hil_models.datasets import load_images
from hil_models.learning.training import Recipe
from hil_sim.optics.grid import Grid

ENCODING = Encoding(side=12)
READOUT = Readout.centred(10, 4, 10, (56, 56))
FLAWED = SlmResponse(
    GammaTable(6.9 * np.linspace(0, 1, 256) ** 1.3), tuple(np.linspace(-0.3, 0.3, 12)), 0.03, 0.5, 0.4
)


def ideal(layers=2):
    masks = (Grid((80, 80), 8e-6, pixelated=True),) * layers
    gaps_m = (0.033, *[0.05] * (layers - 1), 0.031)
    dmd, camera = Grid((50, 50), 7.56e-6, pixelated=True), Grid((56, 56), 9.6e-6)
    return Optics(515e-9, dmd, masks, camera, gaps_m, (SlmResponse(),) * layers)


def misaligned(optics):
    grids = [
        replace(grid, centre_m=(11e-6 * sign, -13e-6), rotation_rad=0.006 * sign)
        for grid, sign in zip(optics.aligned, (1, -1, 1, -1), strict=False)
    ]
    return optics.realigned(grids)


def plain_energies(network, images):
    optics, encoding = network.optics, network.encoding
    fields = optics.field(
        torch.from_numpy(encoding.planes(images, optics.dmd.shape)), network.transmissions()
    )
    frames = torch.einsum("p,nprc->nrc", torch.tensor(encoding.weights()).float(), fields.abs() ** 2)
    return torch.stack([frames[:, y : y + 4, x : x + 4].sum((1, 2)) for y, x in network.readout.corners], 1)


def distance(found, expected):
    return float((found - expected).detach().norm() / expected.detach().norm())


@pytest.fixture(scope="module")
def digits():
    found = load_images(None, "train", digits_only=True, side=12)
    return (found.images[:3000], found.labels[:3000]), (found.images[-1000:], found.labels[-1000:])


@pytest.fixture(scope="module")
def trained(digits):
    network = Network(ideal(), ENCODING, READOUT)
    learn(network, *digits[0], Recipe(3, 100, 0.4, validation=100), Hardening(0.3, 0.01, 0.1))
    return network


@pytest.mark.parametrize("layers", [1, 2, 3])
@pytest.mark.parametrize("backwards", [False, True])
def test_the_fast_path_gives_the_plain_paths_energies_and_gradients(layers, backwards, digits):
    torch.manual_seed(layers)
    optics = replace(misaligned(ideal(layers)), panels=(FLAWED,) * layers, dmd_leak=0.03)
    network = Network(optics, ENCODING, READOUT)
    with torch.no_grad():
        for phase in network.phases:
            phase += torch.randn_like(phase)
    images, weights = digits[0][0][:3], torch.randn(3, 10)
    path = FastPath(optics, ENCODING, READOUT, 1e-3)
    masks = path.fold(network.transmissions())
    batch = torch.tensor(images)
    fast = path.energies_through(batch, path.matrix(masks)) if backwards else path.energies(batch, masks)
    plain = plain_energies(network, images)
    assert distance(fast, plain) < 0.01
    gradients = (
        torch.autograd.grad((weights * energies).sum(), list(network.phases)) for energies in (fast, plain)
    )
    assert max(map(distance, *gradients)) < 0.03


def test_a_shift_in_training_is_a_shift_of_the_panel(trained, digits):
    first, second = trained.optics.layers
    moved = replace(trained.optics, layers=(replace(first, centre_m=(6e-6, -12e-6)), second))
    path, images = FastPath(trained.optics, ENCODING, READOUT, 1e-3), digits[1][0][:4]
    found = path.energies(
        torch.tensor(images), path.fold(trained.transmissions(), torch.tensor([[0.75, -1.5], [0, 0]]))
    )
    expected = plain_energies(trained.on(moved), images)
    assert distance(found, expected) < distance(plain_energies(trained, images), expected) / 8


@pytest.mark.parametrize("schedule", ["binary", "equal"])
def test_the_planes_times_add_up_to_the_greys(schedule):
    encoding, image = Encoding(4, 8, schedule), np.arange(0, 256, 17, dtype=np.uint8).reshape(1, 4, 4)
    shown = np.tensordot(encoding.weights(), encoding.planes(image, (8, 12))[0], 1)
    np.testing.assert_allclose(shown, np.kron(np.rint(image[0] / 255 * 7) / 7, np.ones((2, 3))))


def test_the_model_uses_the_phases_of_the_exported_codes(trained):
    network = trained.on(replace(trained.optics, panels=(FLAWED, SlmResponse())))
    for panel, phase, codes in zip(network.optics.panels, network.phases, network.codes(), strict=True):
        assert codes.dtype == np.uint8
        assert (
            np.mean(np.abs(panel.quantise(phase).detach().numpy() - panel.gamma.decode(codes)) > 1e-5) < 2e-3
        )


def test_training_learns_and_never_makes_light(trained, digits):
    assert trained.accuracy(*digits[1]) > 0.9
    assert 0.003 < trained.energies(digits[1][0]).sum(1).max() < 1


def test_a_differential_read_out_learns(digits):
    network = Network(ideal(), ENCODING, Readout.centred(10, 4, 10, (56, 56), differential=True))
    learn(network, *digits[0], Recipe(2, 100, 0.4, validation=100), Hardening())
    assert len(network.readout.corners) == 20
    assert network.accuracy(*digits[1]) > 0.9


def test_ten_regions_lie_three_four_three():
    assert np.unique([top for top, _ in READOUT.corners], return_counts=True)[1].tolist() == [3, 4, 3]
    assert READOUT.fits((56, 56))
    assert not READOUT.fits((40, 40))
    assert not Readout.centred(10, 4, 3, (56, 56)).fits((56, 56))


def test_registering_undoes_gaps_offsets_and_flatness_without_training(trained, digits):
    panel = SlmResponse(flatness_rad=FLAWED.flatness_rad)
    real = replace(misaligned(trained.optics), gaps_m=(0.034, 0.049, 0.032), panels=(panel, panel))
    assert trained.on(real).accuracy(*digits[1]) < 0.6
    assert trained.registered_to(real).accuracy(*digits[1]) > trained.accuracy(*digits[1]) - 0.05


def test_registered_regions_stay_inside_the_window(trained):
    aside = replace(trained.optics, camera=replace(trained.optics.camera, centre_m=(0.0, 130e-6)))
    assert trained.registered_to(aside).readout.fits((56, 56))


def test_fine_tuning_follows_the_measurements_not_the_model(trained, digits):
    """The stand-in for the bench has one dim region, which the model knows nothing of."""
    network, dimming = trained.on(trained.optics), np.array([0.15] + [1] * 9, np.float32)
    path = FastPath(network.optics, ENCODING, READOUT, 1e-2)

    @torch.no_grad()
    def measure(images):
        return 1e3 * dimming * path.energies(torch.tensor(images), path.fold(network.transmissions())).numpy()

    before = READOUT.accuracy(measure(digits[1][0]), digits[1][1])
    learn(network, *digits[0], Recipe(1, 100, 0.05, validation=1), Hardening(), measure=measure)
    assert READOUT.accuracy(measure(digits[1][0]), digits[1][1]) > before + 0.05


def test_regions_move_to_the_light_and_otherwise_stay():
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=400)
    frames = rng.exponential(size=(400, 56, 56)).astype(np.float32)
    assert tune_regions(READOUT, frames, labels) == READOUT
    for frame, label in zip(frames, labels, strict=True):
        top, left = np.add(READOUT.corners[label], (2, -2))
        frame[top : top + 4, left : left + 4] += 1
    tuned = tune_regions(READOUT, frames, labels)
    assert np.median(np.subtract(tuned.corners, READOUT.corners), 0).tolist() == [2, -2]


def test_the_budget_blames_only_what_is_wrong(trained, digits):
    real, test = misaligned(trained.optics), tuple(part[:300] for part in digits[1])
    real = replace(real, camera=trained.optics.camera)
    costs = {
        name: trained.accuracy(*test) - network.accuracy(*test) for name, network in imperfect(trained, real)
    }
    assert {name for name, cost in costs.items() if cost > 0.01} == {
        "SLM offsets and rotations",
        "all together",
    }


def test_the_papers_lenses_give_the_papers_gaps():
    settings = 100 / np.array([[11.75, np.inf], [np.inf, 11.27], [20.00, 13.71]])
    gaps_m = solve_gaps(list(settings), (0.2, 0.2, 0.2))
    np.testing.assert_allclose(gaps_m, (0.1656, 0.2499, 0.1545), atol=5e-4)


@pytest.mark.parametrize("layers", [1, 2, 3, 5])
def test_lenses_find_the_gaps_of_any_number_of_layers(layers):
    gaps_m = np.random.default_rng(layers).uniform(0.1, 0.3, layers + 1)
    settings = [powers for _, powers in imaging_settings(gaps_m)]
    sizes = [abs(system(gaps_m, settings[0])[0, 0])] if layers == 1 else []
    np.testing.assert_allclose(solve_gaps(settings, 1.05 * gaps_m, sizes), gaps_m, atol=1e-6)
