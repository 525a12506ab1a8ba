"""From speckle back to the image that entered the fibre: five methods behind one interface."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from devices.errors import InputError
from models.imaging import networks
from models.imaging.channel import BLOCK, IMAGE_SIDE, Channel, resized
from models.training import History, Recipe, split, train
from models.weights import Weights, load_weights, save_weights

Method = Literal["refined", "dense", "linear", "vgg", "resnet"]

KIND = "reconstructor"
REFINE_STEPS = 80
SMOOTHING = 1e-3
RIDGES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)


@dataclass(frozen=True)
class Design:
    method: Method
    width: int
    """Hidden units of a dense network, or feature maps of a convolutional one."""
    blocks: int
    side: int
    """The size at which a convolutional network sees the speckle and draws its answer."""


class Reconstructor(nn.Module):
    """Speckle amplitudes [image, sample] to greys [image, 28, 28]. `core` marks the samples on a grid."""

    core: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, design: Design, core: Tensor, channel: Channel | None = None) -> None:
        """Only the `refined` method needs the `channel`."""
        super().__init__()
        self.design, self.channel = design, channel if design.method == "refined" else None
        samples = int(core.sum())
        self.register_buffer("core", core)
        self.register_buffer("mean", torch.zeros(samples))
        self.register_buffer("scale", torch.ones(()))
        self.network: nn.Module
        if design.method == "vgg":
            self.network = networks.vgg(1, design.width, design.blocks)
        elif design.method == "resnet":
            self.network = networks.resnet(design.side, 1, design.width, design.blocks)
        elif design.method == "linear":
            self.network = nn.Linear(samples, IMAGE_SIDE**2)
        else:
            self.network = networks.dense(samples, IMAGE_SIDE, 1, design.width)

    def forward(self, amplitudes: Tensor) -> Tensor:
        """The network's answer, before any refinement."""
        values = (amplitudes - self.mean) * self.scale
        if self.design.method not in ("vgg", "resnet"):
            return self.network(values).float().reshape(-1, IMAGE_SIDE, IMAGE_SIDE)
        maps = resized(self.speckle(values), self.design.side)[:, None]
        return resized(self.network(maps)[:, 0].float(), IMAGE_SIDE)

    def speckle(self, amplitudes: Tensor) -> Tensor:
        """The samples laid out as images."""
        return amplitudes.new_zeros(len(amplitudes), *self.core.shape).masked_scatter(self.core, amplitudes)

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
        self.scale = variance.mean().rsqrt()
        if self.design.method == "linear":
            return self._solve_ridge(amplitudes, greys, recipe)
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return train(
            self,
            [amplitudes, greys],
            lambda speckle, wanted: mse_loss(self(speckle), wanted),
            lambda speckle, wanted: correlations(self(speckle).clamp(0, 1), wanted),
            recipe,
            **options,
        )

    @torch.no_grad()
    def _solve_ridge(self, amplitudes: Tensor, greys: Tensor, recipe: Recipe) -> History:
        """Least squares in closed form, with the ridge that does best on the validation split."""
        training, held_out = split(len(greys), recipe)
        values, mean = (amplitudes - self.mean) * self.scale, greys[training].mean(0)
        powers, directions = torch.linalg.eigh(values[training].T @ values[training] / len(training))
        overlaps = directions.T @ (values[training].T @ (greys[training] - mean).flatten(1)) / len(training)

        def score(ridge: float) -> float:
            weight = (directions @ (overlaps / (powers + ridge)[:, None])).T
            self.network.load_state_dict({"weight": weight, "bias": mean.flatten()})
            return float(correlations(self.reconstruct(amplitudes[held_out]), greys[held_out]).mean())

        score(max(RIDGES, key=score))
        return History()

    def save(self, path: Path, geometry: Mapping[str, Any]) -> None:
        channel = self.channel and {"task": self.channel.task, "side": self.channel.side}
        details = {"design": asdict(self.design), "channel": channel}
        save_weights(path, Weights(KIND, self.state_dict(), geometry, details))

    @classmethod
    def load(cls, path: Path, geometry: Mapping[str, Any] | None = None) -> "Reconstructor":
        """Read what `save` wrote, unless it was trained for another `geometry`."""
        saved = load_weights(path, KIND, geometry)
        try:
            core, layout = saved.tensors["core"], saved.details["channel"]
            channel = layout and Channel(samples=int(core.sum()), **layout)
            model = cls(Design(**saved.details["design"]), core, channel)
            model.load_state_dict(saved.tensors)
        except (KeyError, TypeError, RuntimeError) as error:
            raise InputError(f"{path} does not hold a whole reconstructor: {error}") from error
        return model.eval()


def correlations(images: Tensor, references: Tensor) -> Tensor:
    """Pearson's correlation of each pair, in a form that stays on the training device."""
    flat = (part.flatten(1).float() for part in (images, references))
    return torch.cosine_similarity(*(part - part.mean(1, keepdim=True) for part in flat))
