"""The projection network of Rahmani et al., Light Sci. Appl. 7, 69 (2018).

It learns to turn a wanted image into the input phases that the matrix's inverse gives (their Eq. 5).
"""

from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from hil_models.imaging.channel import BLOCK, resized
from hil_models.imaging.choices import IMAGE_SIDE
from hil_models.imaging.networks import Design, build, memory_needs
from hil_models.learning.memory import check_memory
from hil_models.learning.training import History, Recipe, train
from hil_models.learning.weights import Weights


class Projector(nn.Module):
    """Greys [image, 28, 28] to phases at the true cells of `inputs`.

    The network draws each phase's cosine and sine. A loss on the phase itself would count 0 and 2π as
    far apart, although they give the same light.
    """

    inputs: Tensor

    def __init__(self, design: Design, inputs: Tensor) -> None:
        super().__init__()
        self.design = design
        self.register_buffer("inputs", inputs)
        self.network = build(design, IMAGE_SIDE**2, outputs=2)

    def forward(self, greys: Tensor) -> Tensor:
        """[image, (cosine, sine), input].

        The network is given the target's amplitude, not its intensity, because the inverse is linear in that.
        """
        amplitudes = resized(greys, self.design.side if self.design.convolutional else IMAGE_SIDE).sqrt()
        return self.network(amplitudes[:, None]).float()[..., self.inputs]

    def learn(self, greys: Tensor, phases: Tensor, recipe: Recipe, **options: Any) -> History:
        """`options` are those of `train`. The score is the cosine between the wanted and the drawn fields."""
        return train(
            self,
            [greys, torch.stack([phases.cos(), phases.sin()], 1)],
            lambda images, wanted: mse_loss(self(images), wanted),
            lambda images, wanted: torch.cosine_similarity(self(images), wanted).mean(1),
            recipe,
            **options,
        )

    @torch.no_grad()
    def phases(self, greys: Tensor) -> NDArray[np.float32]:
        parts = torch.cat([self(block) for block in greys.to(self.inputs.device).split(BLOCK)])
        return torch.atan2(parts[:, 1], parts[:, 0]).cpu().numpy()

    def details(self) -> dict[str, Any]:
        return asdict(self.design)

    @classmethod
    def empty(cls, saved: Weights) -> "Projector":
        design = Design(**saved.details)
        check_memory("the stored network", memory_needs(design, IMAGE_SIDE**2, outputs=2, batch=0))
        return cls(design, saved.tensors["inputs"])
