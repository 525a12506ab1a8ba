"""Training the masks: in the model alone, or with the bench in the forward pass."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from hil_models.d2nn.fast import FastPath
from hil_models.d2nn.network import Network
from hil_models.d2nn.readout import Readout
from hil_models.learning.training import Checkpoint, History, Recipe, train

TOLERANCE = 5e-2
"""Of the fast path while training: region energies are then right to about 1%."""
SHARPNESS_RATE = 0.15
"""As a share of the phases' learning rate."""
EFFICIENCY_WEIGHT = 0.005
"""The loss falls by this much for each factor of e in the light that reaches the regions."""

Measure = Callable[[NDArray[np.uint8]], NDArray[np.float32]]
"""Shows the network's present masks and some images on a bench, and returns the regions' energies."""
_DIMMEST_MEASURED = 1e-3  # of the mean energy; noise can take a region below 0, which has no logarithm


@dataclass(frozen=True)
class Hardening:
    """What the masks are trained to put up with, drawn afresh for each step."""

    misalignment_px: float = 0.0
    """Of each mask along each axis, rms."""
    noise: float = 0.0
    """Of each region's energy, relative and rms."""
    shifted_share: float = 0.0
    """Share of the images that are moved by up to one of their pixels."""
    brightness: float = 0.0
    """Of each image, relative and rms. It scrambles the low bit planes, which masks would else overfit."""


class Objective:
    """The loss and the score of a batch.

    Args:
        measure: If given, the bench's energies replace the model's, and only the gradients are the model's.
    """

    def __init__(
        self, network: Network, hardening: Hardening, device: str = "cpu", measure: Measure | None = None
    ) -> None:
        self._network, self._hardening, self._measure = network, hardening, measure
        self._path = FastPath(network.optics, network.encoding, network.readout, TOLERANCE, device)
        self._matrix: Tensor | None = None

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        network, hardening, self._matrix = self._network, self._hardening, None
        if hardening.shifted_share:
            images = _shifted(images, hardening.shifted_share)
        if hardening.brightness:
            gains = 1 + hardening.brightness * torch.randn(len(images), 1, 1, device=images.device)
            images = (images * gains).round_().clamp_(0, 255).byte()
        shifts = None
        if hardening.misalignment_px:
            shifts = hardening.misalignment_px * torch.randn(len(network.phases), 2, device=images.device)
        energies = self._path.energies(images, self._path.fold(network.transmissions(), shifts))
        efficiency = energies.sum() / self._path.incident(images).sum()
        if self._measure:
            # A straight-through estimator: the values become the bench's, scaled to the model's total, while
            # the gradients stay the model's.
            measured = torch.as_tensor(self._measure(images.cpu().numpy()), device=images.device)
            energies = (
                energies
                + (
                    measured.clamp(min=_DIMMEST_MEASURED * measured.mean()) * energies.sum() / measured.sum()
                    - energies
                ).detach()
            )
        energies = energies * (hardening.noise * torch.randn_like(energies)).exp()
        logits = network.readout.scores(energies) * network.log_sharpness.exp()
        return cross_entropy(logits, labels) - EFFICIENCY_WEIGHT * efficiency.log()

    def score(self, images: Tensor, labels: Tensor) -> Tensor:
        if self._matrix is None:  # one matrix serves every batch until the masks change
            self._matrix = self._path.matrix(self._path.fold(self._network.transmissions()))
        energies = self._path.energies_through(images, self._matrix)
        return self._network.readout.scores(energies).argmax(1) == labels


def learn(
    network: Network,
    images: NDArray[np.uint8],
    labels: NDArray[np.int64],
    plan: Recipe,
    hardening: Hardening,
    *,
    origins: NDArray | None = None,
    measure: Measure | None = None,
    device: str = "cpu",
    checkpoint: Checkpoint | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> History:
    """Train `network` in place. `origins` keeps copies of its validation images out of training."""
    plan = replace(plan, rates={"log_sharpness": SHARPNESS_RATE * plan.learning_rate})
    objective = Objective(network, hardening, device, measure)
    examples = torch.tensor(images), torch.tensor(labels)
    return train(
        network,
        examples,
        objective.loss,
        objective.score,
        plan,
        origins=origins,
        device=device,
        checkpoint=checkpoint,
        progress=progress,
    )


def tune_regions(readout: Readout, frames: NDArray[np.float32], labels: NDArray[np.int64]) -> Readout:
    """Move each region, a pixel at a time, while that clearly helps on these frames.

    A move must put right more images than chance would: by two standard deviations of the sign test.
    """
    steps = [(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1) if row or column]
    count = len(readout.corners)
    groups = [np.ones((count, 1)), *np.eye(count)[:, :, None]]
    correct = readout.predict(readout.energies(frames)) == labels
    improved = True
    while improved:
        improved = False
        for trial_shift in (group * step for group in groups for step in steps):
            trial = readout.moved(trial_shift)
            if not trial.fits((frames.shape[1], frames.shape[2])):
                continue
            now = trial.predict(trial.energies(frames)) == labels
            gained, lost = np.sum(now & ~correct), np.sum(correct & ~now)
            if gained - lost > 2 * np.sqrt(gained + lost):
                readout, correct, improved = trial, now, True
    return readout


def _shifted(images: Tensor, share: float) -> Tensor:
    """`images`, a random `share` of them moved by up to one pixel along each axis."""
    count, side, device = len(images), images.shape[1], images.device
    starts = torch.where(
        torch.rand(count, device=device) < share, torch.randint(3, (2, count), device=device), 1
    )
    windows = pad(images, (1, 1, 1, 1)).unfold(1, side, 1).unfold(2, side, 1)
    return windows[torch.arange(count, device=device), starts[0], starts[1]]
