"""Networks that draw images [image, channel, side, side].

The VGG and the ResNet follow Rahmani et al., Light Sci. Appl. 7, 69 (2018).
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hil_models.imaging.choices import NetworkKind
from hil_models.learning.memory import FLOAT_BYTES
from hil_models.learning.training import VALIDATION_BATCH

# The sizes of the networks of Rahmani et al.: feature maps, and blocks.
PAPER_WIDTH = 64
PAPER_BLOCKS = {"vgg": 10, "resnet": 9}


@dataclass(frozen=True)
class Design:
    method: NetworkKind
    width: int
    """Hidden units of a dense network, or feature maps of a convolutional one."""
    blocks: int
    side: int
    """The size of the images that the network draws. A convolutional one also sees that size."""

    @property
    def convolutional(self) -> bool:
        return self.method in PAPER_BLOCKS


def build(design: Design, inputs: int, outputs: int) -> nn.Module:
    """A network that draws `outputs` channels. A dense or linear one takes `inputs` values in any shape."""
    if design.convolutional:
        shape = outputs, design.width, design.blocks
        network = vgg(*shape) if design.method == "vgg" else resnet(design.side, *shape)
        return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    drawn = outputs, design.side, design.side
    if design.method == "linear":
        layers: list[nn.Module] = [nn.Linear(inputs, math.prod(drawn))]
    else:
        layers = [nn.Linear(inputs, design.width), nn.GELU(), nn.Linear(design.width, math.prod(drawn))]
    return nn.Sequential(nn.Flatten(), *layers, nn.Unflatten(1, drawn))


def memory_needs(design: Design, inputs: int, outputs: int, batch: int) -> dict[str, int]:
    """The bytes that the network takes when it trains on `batch` images at a time, or with 0 only answers."""
    sizes: list[int] = []
    with torch.device("meta"):  # tensors with a shape and no memory
        network = build(design, inputs, outputs).eval()
        for layer in network.modules():
            if not any(layer.children()):
                layer.register_forward_hook(lambda _layer, _given, maps: sizes.append(maps.numel()))
        network(torch.empty((1, 1, design.side, design.side) if design.convolutional else (1, inputs)))
    copies = 4 if batch else 1  # a gradient and Adam's two moments beside each weight
    weights = copies * sum(parameter.numel() for parameter in network.parameters())
    # Training keeps every layer's maps. Answering keeps two layers' at a time, of a larger batch.
    maps = max(batch * sum(sizes), VALIDATION_BATCH * 2 * max(sizes))
    shape = f"width = {design.width}, blocks = {design.blocks} and side = {design.side}"
    return {
        f"the weights of a {design.method} network with {shape}": FLOAT_BYTES * weights,
        f"the maps of a {design.method} network with batch_size = {batch}, {shape}": FLOAT_BYTES * maps,
    }


class ReshapeAndPool(nn.Module):
    """The reshape of 4C M×M maps to C 2M×2M maps, then the 2×2 max-pooling, of Rahmani et al.

    Each pooled square holds one pixel of four maps, so the large maps need never be formed.
    """

    def forward(self, maps: Tensor) -> Tensor:
        return maps.unflatten(1, (-1, 4)).amax(2).contiguous(memory_format=torch.channels_last)


def vgg(outputs: int, width: int, blocks: int) -> nn.Module:
    """An input convolution, blocks of two convolutions, and an output convolution: 22 layers at 10 blocks."""
    layers: list[nn.Module] = [_convolution(1, width)]
    for _ in range(blocks):
        layers += [_convolution(width, width), nn.ReLU()]
        layers += [_convolution(width, 4 * width), ReshapeAndPool(), nn.ReLU()]  # ReLU commutes with max
    return nn.Sequential(*layers, nn.Conv2d(width, outputs, 3, padding=1))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            *_normalised(inputs, outputs, stride), nn.ReLU(), *_normalised(outputs, outputs, 1)
        )
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if stride > 1 else nn.Identity()

    def forward(self, maps: Tensor) -> Tensor:
        return (self.body(maps) + self.shortcut(maps)).relu()


def resnet(side: int, outputs: int, width: int, blocks: int) -> nn.Module:
    """A convolution, residual blocks in three stages, and a dense layer: 20 layers at 9 blocks.

    This is the 20-layer network of He et al. (2016) without its final averaging, which would lose position.
    """
    # Each of the three stages has twice the maps of the one before, at half the side.
    widths = [width] + [width * 2 ** (3 * block // max(blocks, 3)) for block in range(blocks)]
    last = nn.Linear(widths[-1] * math.ceil(side * width / widths[-1]) ** 2, outputs * side**2)
    nn.init.zeros_(last.weight)
    return nn.Sequential(
        *_normalised(1, width, 1),
        nn.ReLU(),
        *map(Residual, widths, widths[1:]),
        nn.Flatten(),
        last,
        nn.Unflatten(1, (outputs, side, side)),
    )


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    """Filters start with zero mean, or the rectifiers' offsets would drown the signal within 22 layers."""
    layer = nn.Conv2d(inputs, outputs, 3, padding=1)
    # He initialisation: a variance of 2 over the 3×3×inputs values that a filter sees.
    weight = torch.randn_like(layer.weight) * math.sqrt(2 / (9 * inputs))
    centred = weight - weight.mean((1, 2, 3), keepdim=True)
    layer.load_state_dict({"weight": centred, "bias": torch.zeros(outputs)})
    return layer


def _normalised(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs)]
