"""Sending images into a medium, as amplitude or as phase, and reading their speckle."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil.bench.patterns import Pattern
from hil.calibrate.exposure import auto_expose
from hil.procedures.link.learning import greys_of
from hil.procedures.link.link import Link
from hil.procedures.link.targets import IMAGE_SPAN
from hil_models.imaging.channel import Channel, resized
from hil_models.imaging.choices import Task
from hil_models.matrix.transmission import TransmissionMatrix, unmask

_GROUP = 2048  # images resized at once, which bounds the memory


class ImageSender:
    """Images fill the largest square of inputs that fits the light. The inputs around it show black."""

    def __init__(self, link: Link, task: Task, core: Tensor | None = None) -> None:
        """`core` marks the samples on the outputs' grid, if they are not the link's outputs."""
        self.link, self.task = link, task
        self.core = torch.tensor(link.on_grid(link.outputs)) if core is None else core
        self._samples = np.zeros_like(link.outputs)
        link.on_grid(self._samples)[:] = self.core.numpy()
        side = round(IMAGE_SPAN * min(link.port.across))
        square = tuple(slice((size - side) // 2, (size + side) // 2) for size in link.inputs.shape)
        self._image_inputs = unmask(np.arange(link.input_count), link.inputs)[square]

    @cached_property
    def _unit_rate(self) -> float:
        """Counts a second for a flat input. Dividing by it lets a network outlast a change of power."""
        link = self.link
        with link.bench.keeping_view():
            flat = [link.pattern(np.zeros(link.input_count))]
            exposure_s = auto_expose(link.bench, flat)
            return float(link.samples(flat * 8, self._samples).mean()) / exposure_s

    def amplitudes(self, images: NDArray[np.uint8], label: str) -> Tensor:
        """The speckle's amplitude [image, sample], from the camera."""
        link, bench, unit_rate = self.link, self.link.bench, self._unit_rate
        ranked = images[np.argsort(images.sum(axis=(1, 2)))]
        spread = ranked[np.linspace(0, len(images) - 1, 8).astype(int)]
        with bench.keeping_view():
            exposure_s = auto_expose(bench, list(self._patterns(spread)), fill=0.5)
            groups = (images[start : start + _GROUP] for start in range(0, len(images), _GROUP))
            patterns = chain.from_iterable(map(self._patterns, groups))
            counts = link.samples(patterns, self._samples, label=label, count=len(images))
        return torch.from_numpy(counts).clamp_(min=0).div_(exposure_s * unit_rate).sqrt_()

    def channel(self, tm: TransmissionMatrix, images: NDArray[np.uint8]) -> tuple[Channel, float]:
        """The matrix as a model of this task, fitted to the frames of `images`, and the error left."""
        sign = self.link.encoder.amplitude_sign if self.task == "amplitude" else 1
        parts = (torch.tensor(part) for part in (sign * tm.matrix, tm.offset, self._image_inputs))
        channel = Channel.from_matrix(self.task, *parts)
        return channel, channel.fit(greys_of(images), self.amplitudes(images, "Fitting the modulator"))

    def _patterns(self, images: NDArray[np.uint8]) -> Iterator[Pattern]:
        greys = np.zeros((len(images), self.link.input_count), np.float32)
        greys[:, self._image_inputs] = resized(greys_of(images), len(self._image_inputs)).clamp(0, 1).numpy()
        return (
            self.link.patterns(np.pi * greys) if self.task == "phase" else self.link.encoded_patterns(greys)
        )
