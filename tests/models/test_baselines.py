import numpy as np
import pytest

from hil_models.datasets import load_images
from hil_models.datasets.copies import fingerprints, unseen
from hil_models.imaging.networks import PAPER_BLOCKS, PAPER_WIDTH, Design, memory_needs
from hil_models.learning.baselines import accuracy_baseline, correlation_baseline
from hil_models.learning.memory import MAX_BYTES


@pytest.mark.parametrize("count", [4, 12])
def test_a_perfect_score_on_two_classes_is_as_likely_as_a_run_of_heads(count):
    labels = np.arange(count) % 2
    baseline = accuracy_baseline(labels, 1 - labels, labels)
    assert (baseline.score, baseline.p_value) == (0.5, pytest.approx(0.5**count))


def test_no_right_answer_is_certain_to_be_matched():
    labels = np.arange(4) % 2
    assert accuracy_baseline(1 - labels, 1 - labels, labels).p_value == 1


def test_a_small_gain_counts_only_on_many_images():
    images = np.random.default_rng(0).random((400, 100, 100))
    few, many = (correlation_baseline(np.full(count, 0.05), images[:count]) for count in (3, 400))
    assert few.p_value > 0.1 and many.p_value < 1e-6


@pytest.mark.parametrize("method", PAPER_BLOCKS)
def test_the_papers_networks_fit_in_memory_at_twice_our_side(method):
    needs = memory_needs(Design(method, PAPER_WIDTH, PAPER_BLOCKS[method], 56), 4000, outputs=1, batch=64)
    assert 2**30 < sum(needs.values()) < MAX_BYTES / 2


def test_mnist_has_no_copies(real_data):
    training, test = (load_images(real_data / "mnist", split).images for split in ("train", "test"))
    assert unseen(test, fingerprints(training), "MNIST")[0].sum() == 10_000


@pytest.mark.parametrize(("height", "noise"), [(10, 1), (20, 3)])
def test_a_shared_background_makes_no_copies_and_hides_none(height, noise):
    beam = 200 * np.exp(-((np.mgrid[:28, :28] - 14) ** 2).sum(0) / 120)
    training, new = np.split(
        (beam + load_images(None, "test").images / 255 * height).astype(np.uint8), [1600]
    )
    copies = 0.8 * training[:100] + np.random.default_rng(0).uniform(0, noise, (100, 28, 28))
    test = np.concatenate([new, copies.astype(np.uint8), new[:10]])
    fit = unseen(test, fingerprints(training), "a set")[0]
    assert fit[:400].sum() >= 395 and fit[400:].sum() <= 2
