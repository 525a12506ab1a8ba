"""From speckle back to the image that entered the fibre: five methods behind one interface."""

from dataclasses import asdict
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from hil_models.imaging.channel import BLOCK, Channel, resized
from hil_models.imaging.choices import IMAGE_SIDE
from hil_models.imaging.networks import Design, build, memory_needs
from hil_models.learning.memory import check_memory
from hil_models.learning.training import History, Recipe, split, train
from hil_models.learning.weights import Weights

REFINE_STEPS = 80
SMOOTHING = 1e-3  # the weight of the total variation in `Channel.refine`
RIDGES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)  # penalties that the linear method tries


class Reconstructor(nn.Module):
    """Speckle amplitudes [image, sample] to greys [image, 28, 28]. `core` marks the samples on a grid."""

    core: Tensor
    mean: Tensor
    scale: Tensor
    mean_image: Tensor
    """Of the training set: the answer that needs no speckle, and so the baseline to beat."""

    def __init__(self, design: Design, core: Tensor, channel: Channel | None = None) -> None:
        """Only the `refined` method needs the `channel`."""
        super().__init__()
        self.design, self.channel = design, channel if design.method == "refined" else None
        samples = int(core.sum())
        self.register_buffer("core", core)
        self.register_buffer("mean", torch.zeros(samples))
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("mean_image", torch.zeros(IMAGE_SIDE, IMAGE_SIDE))
        self.network = build(design, samples, outputs=1)

    def forward(self, amplitudes: Tensor) -> Tensor:
        """The network's answer, before any refinement."""
        values = (amplitudes - self.mean) * self.scale
        if self.design.convolutional:
            values = resized(self.speckle(values), self.design.side)[:, None]
        return resized(self.network(values)[:, 0].float(), IMAGE_SIDE)

    def speckle(self, amplitudes: Tensor) -> Tensor:
        """The samples laid out as images."""
        return amplitudes.new_zeros(len(amplitudes), *self.core.shape).masked_scatter(
            self.core.to(amplitudes.device), amplitudes
        )

    @torch.no_grad()
    def reconstruct(self, amplitudes: Tensor) -> Tensor:
        amplitudes = amplitudes.to(self.mean.device)
        greys = torch.cat([self(block) for block in amplitudes.split(BLOCK)]).clamp(0, 1)
        if self.channel is not None:
            greys = self.channel.refine(greys, amplitudes, REFINE_STEPS, SMOOTHING)
        return greys.cpu()

    def learn(self, amplitudes: Tensor, greys: Tensor, recipe: Recipe, **options: Any) -> History:
        """Fit the network to pairs. `options` are those of `train`."""
        variance, self.mean = torch.var_mean(amplitudes, 0)
        self.scale, self.mean_image = variance.mean().rsqrt(), greys.mean(0)
        if self.design.method == "linear":
            return self._solve_ridge(amplitudes, greys, *split(len(greys), recipe, options.get("origins")))
        return train(
            self,
            [amplitudes, greys],
            lambda speckle, wanted: mse_loss(self(speckle), wanted),
            lambda speckle, wanted: correlations(self(speckle).clamp(0, 1), wanted),
            recipe,
            **options,
        )

    @torch.no_grad()
    def _solve_ridge(
        self, amplitudes: Tensor, greys: Tensor, training: NDArray, held_out: NDArray
    ) -> History:
        """Least squares in closed form, with the ridge that does best on the validation split."""
        values, mean = (amplitudes - self.mean) * self.scale, greys[training].mean(0)
        powers, directions = torch.linalg.eigh(values[training].T @ values[training] / len(training))
        overlaps = directions.T @ (values[training].T @ (greys[training] - mean).flatten(1)) / len(training)

        def score(ridge: float) -> float:
            weight = (directions @ (overlaps / (powers + ridge)[:, None])).T
            self.network.load_state_dict({"1.weight": weight, "1.bias": mean.flatten()})
            return float(correlations(self.reconstruct(amplitudes[held_out]), greys[held_out]).mean())

        # Scoring a ridge loads its weights, so the best is scored once more to leave it in place.
        score(max(RIDGES, key=score))
        return History()

    def details(self) -> dict[str, Any]:
        """What `empty` needs."""
        channel = self.channel and {"task": self.channel.task, "side": self.channel.side}
        return {"design": asdict(self.design), "channel": channel}

    @classmethod
    def empty(cls, saved: Weights) -> "Reconstructor":
        """A model that the tensors of `saved` fit."""
        core, layout = saved.tensors["core"], saved.details["channel"]
        channel = layout and Channel(samples=int(core.sum()), **layout)
        design = Design(**saved.details["design"])
        check_memory("the stored network", memory_needs(design, int(core.sum()), outputs=1, batch=0))
        return cls(design, core, channel)


def correlations(images: Tensor, references: Tensor) -> Tensor:
    """Pearson's correlation of each pair, in a form that stays on the training device."""
    first, second = images.flatten(1).float(), references.flatten(1).float()
    return torch.cosine_similarity(first - first.mean(1, keepdim=True), second - second.mean(1, keepdim=True))
