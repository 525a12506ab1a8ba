"""A panel, a medium and a camera, as input fields and output intensities."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.patterns import Pattern
from hil.bench.ports import InputPort, OutputPort
from hil.calibrate.link.encoders import encoder_of
from hil.calibrate.link.ports import input_port, output_port
from hil.calibrate.link.survey import LinkSurvey
from hil.calibrate.window import look
from hil_devices.contracts import Region
from hil_models.matrix.transmission import Complex, unmask

_BLOCK_PIXELS = 2**19  # of the patterns whose fields are worked out at once


class Modulator:
    """The patterns for values at a port's inputs, and the fields that they give. It needs no bench."""

    def __init__(self, port: InputPort) -> None:
        self.port, self.encoder = port, encoder_of(port.encoding)
        self.region, self.input_px, self.inputs = Region(*port.region), port.input_px, port.inputs
        self.input_count = int(self.inputs.sum())
        self.response = self.encoder.response(port)

    def pattern(self, phases: NDArray) -> Pattern:
        """The panel's pattern for one phase at each input."""
        return self.encoder.phases(unmask(phases, self.inputs), self.input_px, self.region, self.inputs)

    def patterns(self, phases: NDArray) -> Iterator[Pattern]:
        return map(self.pattern, phases)

    def encoded_patterns(self, fields: NDArray) -> Iterator[Pattern]:
        """Patterns for fields [pattern, input] of modulus up to 1. Real ones are far quicker to encode, and
        come out times `encoder.amplitude_sign`.
        """
        self.check_amplitude()
        encode = self.encoder.fields if np.iscomplexobj(fields) else self.encoder.amplitudes
        return (
            encode(unmask(field, self.inputs), self.input_px, self.region, self.inputs) for field in fields
        )

    def check_amplitude(self) -> None:
        """Call it before a long measurement, to learn early that the panel cannot encode amplitude."""
        self.encoder.check_amplitude(self.input_px)

    def fields(self, phases: NDArray) -> Complex:
        """What a matrix acts on [pattern, input]: the phases, less what rounding and crosstalk do to them."""
        blocks = torch.tensor(phases).split(max(1, _BLOCK_PIXELS // (self.region.height * self.region.width)))
        with torch.inference_mode():
            return torch.cat([self.response(block.float()) for block in blocks]).numpy()


class Link(Modulator):
    """Two ports on an open bench. Making one gives the camera the output port's window and exposure."""

    def __init__(self, bench: Bench, inputs: InputPort, light: OutputPort) -> None:
        super().__init__(inputs)
        self.bench, self.light, self.panel = bench, light, inputs.encoding.panel
        self.core, self.outputs, self.stride, self.on_grid = (
            light.core,
            light.outputs,
            light.stride,
            light.on_grid,
        )
        look(bench, light.window, light.exposure_s)

    def random_phases(self, count: int, purpose: str) -> NDArray[np.float64]:
        return self.bench.rng(purpose).uniform(0, 2 * np.pi, (count, self.input_count))

    def frames(self, phases: NDArray, **options: Any) -> NDArray[np.float32]:
        """The camera's window [pattern, row, column] for phases [pattern, input]."""
        return self.bench.measure(self.patterns(phases), count=len(phases), **options)

    def samples(self, patterns: Iterable[Pattern], where: NDArray, **options: Any) -> NDArray[np.float32]:
        """Some of the window's pixels [pattern, pixel], without holding the whole frames."""
        dark = self.bench.dark()[where]
        blocks = self.bench.acquire(patterns, **options)
        return np.concatenate([frames.pixels[:, where] - dark for frames in blocks])


def calibrated_link(bench: Bench) -> Link:
    """Lights and calibrates the bench, if that is still to do."""
    LinkSurvey(bench).ensure()
    return Link(bench, input_port(bench), output_port(bench))
