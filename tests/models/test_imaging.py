import pytest
import torch
from torch import nn

from hil_models.datasets import load_images
from hil_models.imaging import networks
from hil_models.imaging.channel import Channel
from hil_models.imaging.reconstructors import Reconstructor, correlations
from hil_models.imaging.synthetic import varied
from hil_models.learning.training import Recipe

CORE = torch.ones(24, 24, dtype=torch.bool)
IMAGES = load_images(None, "test").images[:700]
GREYS = torch.tensor(IMAGES) / 255


def channel(task):
    """A random medium behind 14×14 inputs, of which the middle 12×12 hold the image."""
    matrix = torch.randn(576, 197, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    inputs = torch.arange(196).reshape(14, 14)[1:-1, 1:-1]
    return Channel.from_matrix(task, matrix[:, :-1], matrix[:, -1], inputs)


def trained(method, task, epochs=6):
    torch.manual_seed(0)
    medium = channel(task)
    model = Reconstructor(
        networks.Design(method, *((4, 1, 12) if method == "resnet" else (64, 0, 28))), CORE, medium
    )
    amplitudes = medium.amplitudes(GREYS)
    model.learn(amplitudes[:640], GREYS[:640], Recipe(epochs, 32, 5e-3))
    return model, amplitudes[640:]


def score(model, amplitudes):
    return correlations(model.reconstruct(amplitudes), GREYS[640:]).mean()


def test_the_networks_have_the_papers_depth():
    def depth(network):
        weighted = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
        return sum(getattr(layer, "kernel_size", None) != (1, 1) for layer in weighted)

    assert depth(networks.vgg(1, 2, networks.PAPER_BLOCKS["vgg"])) == 22
    assert depth(networks.resnet(28, 1, 2, networks.PAPER_BLOCKS["resnet"])) == 20


def test_the_pooling_equals_the_papers_reshape_then_pool():
    maps = torch.randn(2, 16, 5, 5)
    expected = nn.MaxPool2d(2)(nn.PixelShuffle(2)(maps))
    assert torch.equal(networks.ReshapeAndPool()(maps), expected)


def test_the_vgg_keeps_its_signal_through_22_layers():
    torch.manual_seed(0)
    hidden = networks.vgg(1, 16, 10)[:-1](torch.randn(2, 1, 28, 28))
    assert 0.01 < (hidden[0] - hidden[1]).std() < 10


@pytest.mark.parametrize("method", ["linear", "dense", "resnet"])
def test_each_method_beats_the_mean_image(method):
    baseline = correlations(GREYS[:640].mean(0).expand(60, -1, -1), GREYS[640:]).mean()
    assert score(*trained(method, "amplitude")) > baseline + 0.15


@pytest.mark.parametrize("task", ["amplitude", "phase"])
def test_refinement_improves_on_the_dense_answer(task):
    model, amplitudes = trained("refined", task)
    dense = correlations(model(amplitudes).clamp(0, 1), GREYS[640:]).mean()
    assert score(model, amplitudes) > max(0.95, dense + 0.05)


def test_the_channel_learns_the_modulators_error_and_the_gain():
    real, believed = channel("amplitude"), channel("amplitude")
    real.correction[:2] = torch.tensor([[0.08, -0.05], [0.0, 0.1]])
    measured = 3 * real.amplitudes(GREYS[:40])
    assert believed.fit(GREYS[:30], measured[:30]) < 0.01
    assert torch.dist(believed.amplitudes(GREYS[30:40]), measured[30:]) < 0.01 * measured[30:].norm()


def test_variations_follow_the_originals_and_leave_them_alone():
    images = IMAGES[:20].copy()
    more = varied(images, 60, seed=0)
    assert (more[:20] == IMAGES[:20]).all()
    assert (images == IMAGES[:20]).all()
    assert (more[20:40] != images).any((1, 2)).sum() >= 18
