"""What a measured matrix says the camera sees when an image enters the fibre.

This is Eq. 4 of Rahmani et al., Light Sci. Appl. 7, 69 (2018).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from hil_models.imaging.choices import IMAGE_SIDE, Task

CORRECTION_TERMS = 4  # of the polynomial in the grey that corrects the modulator's field
BLOCK = 250  # images worked on at once, which bounds the memory
_POWER_STEPS = 10  # enough for a step size, which need only be roughly right
_SMOOTH_STEP = 0.05  # in greys from 0 to 1


def input_field(greys: Tensor, task: Task) -> Tensor:
    """The field that stands for greys from 0 to 1. Phase images span 0 to π."""
    return torch.exp(1j * math.pi * greys) if task == "phase" else greys.to(torch.complex64)


def resized(images: Tensor, side: int) -> Tensor:
    """Images [image, row, column] at another size, without aliasing."""
    if images.shape[1:] == (side, side):
        return images
    return interpolate(images[:, None], (side, side), mode="bilinear", antialias=True)[:, 0]


class Channel(nn.Module):
    """Greys [image, row, column] to the field at each output sample.

    Two things about the modulator are learnt from camera frames: how its field departs from the one that a
    grey should give, and the overall gain. The first takes up crosstalk and what is left of the gamma curve.
    """

    image_columns: Tensor
    """[input, sample]: the field from each input that holds a pixel of the image."""
    surround: Tensor
    """[sample]: the summed field from the inputs around the image, which all show grey 0."""
    static: Tensor
    """[sample]: the light that no input steers."""

    def __init__(self, task: Task, side: int, samples: int) -> None:
        """An empty channel, for an image that covers `side`² inputs."""
        super().__init__()
        self.task, self.side = task, side
        self.register_buffer("image_columns", torch.zeros(side**2, samples, dtype=torch.complex64))
        self.register_buffer("surround", torch.zeros(samples, dtype=torch.complex64))
        self.register_buffer("static", torch.zeros(samples, dtype=torch.complex64))
        self.correction = nn.Parameter(torch.zeros(CORRECTION_TERMS, 2), requires_grad=False)

    @classmethod
    def from_matrix(cls, task: Task, matrix: Tensor, static: Tensor, image_inputs: Tensor) -> "Channel":
        """`matrix` is [sample, input], and `image_inputs` [row, column] says which inputs hold the image."""
        channel = cls(task, len(image_inputs), len(matrix))
        channel.image_columns = matrix[:, image_inputs.flatten()].T.contiguous()
        channel.surround = matrix.sum(1) - channel.image_columns.sum(0)
        channel.static = static.clone()
        return channel

    def response(self, greys: Tensor) -> Tensor:
        """The field that the modulator really gives for each grey."""
        centred, terms = 2 * greys - 1, torch.view_as_complex(self.correction)
        error = terms[-1]
        for term in terms.flip(0)[1:]:
            error = error * centred + term
        return input_field(greys, self.task) + error

    def forward(self, greys: Tensor) -> Tensor:
        background = self.response(greys.new_zeros(())) * self.surround + self.static
        return torch.addmm(
            background, self.response(resized(greys, self.side)).flatten(1), self.image_columns
        )

    @torch.no_grad()
    def amplitudes(self, greys: Tensor) -> Tensor:
        """The speckle's amplitude [image, sample]."""
        return torch.cat([self(block).abs() for block in greys.split(BLOCK)])

    def fit(self, greys: Tensor, amplitudes: Tensor) -> float:
        """Learn the gain and the correction from measured pairs. Returns the relative rms error left."""
        self.correction.requires_grad_(True)
        optimiser = torch.optim.LBFGS([self.correction], max_iter=15, line_search_fn="strong_wolfe")

        def error() -> Tensor:
            optimiser.zero_grad()
            value = 1 - torch.cosine_similarity(self(greys).abs().flatten(), amplitudes.flatten(), 0) ** 2
            value.backward()
            return value.detach()

        optimiser.step(error)
        left = float(error().clamp(min=0).sqrt())
        self.correction.requires_grad_(False)
        gain = amplitudes.norm() / self.amplitudes(greys).norm()
        for columns in (self.image_columns, self.surround, self.static):
            columns *= gain
        return left

    def refine(self, start: Tensor, amplitudes: Tensor, steps: int, smoothing: float) -> Tensor:
        """Move the greys `start` until their speckle has `amplitudes`, by accelerated projected gradients.

        `smoothing` weighs the total variation, which fills in the detail that the fibre does not carry.
        """
        rate = 1 / self._curvature()
        refined = []
        for current, wanted in zip(start.split(BLOCK), amplitudes.split(BLOCK), strict=True):
            previous = current
            for step in range(steps):
                # Nesterov's momentum: take the gradient a little further along the last step.
                ahead = torch.lerp(previous, current, 1 + step / (step + 3)).requires_grad_()
                with torch.enable_grad():
                    misfit = (self(ahead).abs() - wanted).square().sum() / 2
                    (gradient,) = torch.autograd.grad(rate * misfit + smoothing * _variation(ahead), ahead)
                current, previous = (ahead.detach() - gradient).clamp(0, 1), current
            refined.append(current)
        return torch.cat(refined)

    def _curvature(self) -> Tensor:
        """The misfit's largest second derivative in the greys, roughly, by power iteration."""
        vector = torch.ones_like(self.static)
        for _ in range(_POWER_STEPS):
            vector = self.image_columns.mH @ (self.image_columns @ (vector / vector.norm()))
        slope = math.pi if self.task == "phase" else 1
        return vector.norm() * (slope * self.side / IMAGE_SIDE) ** 2


def _variation(greys: Tensor) -> Tensor:
    """Total variation, rounded off below `_SMOOTH_STEP` so that its gradient is gentle."""
    steps = torch.cat([greys.diff(dim=1).flatten(), greys.diff(dim=2).flatten()])
    return (steps.square() + _SMOOTH_STEP**2).sqrt().sum()
