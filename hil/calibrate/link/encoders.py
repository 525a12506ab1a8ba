"""How each kind of `Encoding` makes its patterns, and what field they really give.

Each works on squares of `side_px` pixels that tile a region, with one value [row, column] for each square.
Where a mask is false, the panel is left blank.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil.bench.patterns import DmdPattern, SlmPattern, enlarge
from hil.bench.ports import Encoding, InputPort
from hil_devices.codecs import PHASE_STEPS, TAU
from hil_devices.contracts import Region
from hil_devices.errors import InputError
from hil_models.matrix.transmission import unmask
from hil_models.shaping.encodings import (
    STRIPE_PERIOD_PX,
    encode_amplitudes,
    encode_fields,
    lee_hologram,
)
from hil_models.shaping.panel_model import CrosstalkModel, InputShares

Mask = NDArray[np.bool_] | bool
Response = Callable[[Tensor], Tensor]
"""Phases [pattern, input] to the fields that they give. Its gradients ignore any rounding."""


class PhaseEncoder:
    """An SLM shows phase directly, and amplitude by stripes that send light past the medium.

    Patterns leave out the flatness correction. The matrix takes up the backplane's shape anyway, and the
    correction's wraps would spoil the stripes.
    """

    amplitude_sign = -1
    """The field that an amplitude of 1 gives."""

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding

    def speckle(self, rng: np.random.Generator, shape: tuple[int, int], side_px: int) -> SlmPattern:
        """Random squares over a whole panel, which need no gamma table."""
        levels = len(self.encoding.phase_rad)
        dtype, whole = np.min_scalar_type(levels - 1), Region(0, 0, *shape)

        def draw() -> NDArray:
            return enlarge(rng.integers(levels, size=_grid(shape, side_px), dtype=dtype), side_px)[
                whole.slices
            ]

        codes = draw()
        if any(self.encoding.carrier):  # stripes of any two codes send light into the carrier's order
            codes = np.where(np.cos(self.ramp(shape) + 0.1) > 0, codes, draw())
        return SlmPattern(codes, whole, self.encoding.panel)

    def ramp(self, shape: tuple[int, ...]) -> NDArray[np.float64]:
        """The carrier's phase at each pixel of a region."""
        rows, columns = (
            TAU * cycles * np.arange(side) for cycles, side in zip(self.encoding.carrier, shape, strict=True)
        )
        return np.add.outer(rows, columns)

    def phases(self, phases: NDArray, side_px: int, region: Region, mask: Mask = True) -> SlmPattern:
        if any(self.encoding.carrier):
            return self._pixels(enlarge(phases, side_px), side_px, region, mask)
        codes = self.encoding.table.encode(phases) * mask
        return SlmPattern(enlarge(codes, side_px), region, self.encoding.panel)

    def check_amplitude(self, side_px: int) -> None:
        if side_px < STRIPE_PERIOD_PX:
            raise InputError(
                f"{self.encoding.panel}: amplitude needs inputs of at least {STRIPE_PERIOD_PX} pixels, and "
                f"these have {side_px}; lower the magnification after it, or use phase alone"
            )

    def amplitudes(self, amplitudes: NDArray, side_px: int, region: Region, mask: Mask = True) -> SlmPattern:
        phases = encode_amplitudes(amplitudes, side_px, self.encoding.taps[1])
        if any(self.encoding.carrier):
            return self._pixels(phases, side_px, region, mask)
        # Stripes are alike in every row of a square, so one row is encoded.
        lit = np.broadcast_to(mask, amplitudes.shape).repeat(side_px, 1)
        codes = self.encoding.table.encode(phases[::side_px]) * lit
        return SlmPattern(codes.repeat(side_px, 0), region, self.encoding.panel)

    def fields(self, fields: NDArray, side_px: int, region: Region, mask: Mask = True) -> SlmPattern:
        # The phases stay between 0 and a turn, so that none wraps. Falling ones run the other way.
        falls = self.encoding.phase_falls
        wanted = np.where(mask, fields.conj() if falls else fields, 1)
        phases = encode_fields(wanted, side_px, self.encoding.taps)
        return self._pixels(-phases if falls else phases, side_px, region, True)

    def _pixels(self, phases: NDArray, side_px: int, region: Region, mask: Mask) -> SlmPattern:
        codes = self.encoding.table.encode(phases + self.ramp(phases.shape))
        lit = mask if isinstance(mask, bool) else enlarge(mask, side_px)
        return SlmPattern(codes * lit, region, self.encoding.panel)

    def response(self, port: InputPort, device: str = "cpu") -> Response:
        encoding, table, side_px = self.encoding, self.encoding.table, port.input_px
        shares = InputShares(port.inputs.shape, side_px, encoding.carrier, encoding.bandwidth, device)
        shown = table.decode(table.encode(np.arange(PHASE_STEPS) * TAU / PHASE_STEPS))
        levels = torch.tensor(shown, dtype=torch.float32, device=device)
        inputs = torch.tensor(port.inputs, device=device)
        # The model has a cell for each input, or with a carrier for each pixel. Each has its input's number.
        owners = (np.cumsum(port.inputs) - 1).reshape(port.inputs.shape).clip(0)
        cells = side_px if any(encoding.carrier) else 1
        owner, lit = (torch.tensor(enlarge(each, cells), device=device) for each in (owners, port.inputs))
        crosstalk = CrosstalkModel(owner.shape, side_px // cells, encoding.taps, encoding.lean_px, device)
        ramp = torch.tensor(self.ramp(owner.shape) % TAU, dtype=torch.float32, device=device)

        def fields(phases: Tensor) -> Tensor:
            asked = phases[:, owner] + ramp
            nearest = levels[(asked.detach() * (PHASE_STEPS / TAU)).round().long() % PHASE_STEPS]
            met = crosstalk(torch.where(lit, asked + (nearest - asked).detach(), table.phase_rad[0]))
            return shares(met.cos(), met.sin())[:, inputs]

        return fields


class LeeEncoder:
    """A DMD shows a field as a Lee hologram: binary fringes whose position carries the phase.

    The beam's tilt sends one diffraction order along the axis, and the medium rejects the rest.
    """

    amplitude_sign = 1

    def __init__(self, encoding: Encoding) -> None:
        self.encoding = encoding

    def speckle(self, rng: np.random.Generator, shape: tuple[int, int], side_px: int) -> DmdPattern:
        return self.phases(rng.uniform(0, TAU, _grid(shape, side_px)), side_px, Region(0, 0, *shape))

    def phases(self, phases: NDArray, side_px: int, region: Region, mask: Mask = True) -> DmdPattern:
        return self.fields(np.exp(1j * phases), side_px, region, mask)

    def check_amplitude(self, side_px: int) -> None:
        """The fringes' width carries it."""

    def fields(self, fields: NDArray, side_px: int, region: Region, mask: Mask = True) -> DmdPattern:
        return self._mirrors(lee_hologram((fields * mask)[None], side_px, self.encoding.carrier), region)

    amplitudes = fields

    def _mirrors(self, planes: NDArray[np.bool_], region: Region) -> DmdPattern:
        planes = planes[:, : region.height, : region.width]
        return DmdPattern(planes, [self.encoding.plane_s], region, self.encoding.panel)

    def response(self, port: InputPort, device: str = "cpu") -> Response:
        encoding, inputs = self.encoding, port.inputs
        shares = InputShares(inputs.shape, port.input_px, encoding.carrier, encoding.bandwidth, device)

        def fields(phases: Tensor) -> Tensor:
            ideal = torch.complex(phases.cos(), phases.sin())
            if phases.requires_grad:  # whole mirrors err at random, which no gradient can follow
                return ideal
            planes = lee_hologram(unmask(ideal.cpu().numpy(), inputs), port.input_px, encoding.carrier)
            mirrors = torch.tensor(planes, dtype=torch.float32, device=device)
            return np.pi * shares(mirrors, torch.zeros_like(mirrors))[:, torch.tensor(inputs)]

        return fields


class BinaryEncoder(LeeEncoder):
    """A DMD in a straight beam. A square is on if its phase is within a quarter turn of 0."""

    def phases(self, phases: NDArray, side_px: int, region: Region, mask: Mask = True) -> DmdPattern:
        return self._mirrors(enlarge((np.cos(phases) > 0) & mask, side_px)[None], region)

    def check_amplitude(self, side_px: int) -> None:
        raise InputError(
            f"optics.beam.tilt_rad: in a straight beam {self.encoding.panel} only turns its inputs on and "
            "off. For greys or phases, tilt the beam so that it can show Lee holograms"
        )

    def response(self, port: InputPort, device: str = "cpu") -> Response:
        def fields(phases: Tensor) -> Tensor:
            smooth = (1 + phases.cos()) / 2
            return (smooth + (smooth.round() - smooth).detach()).to(torch.complex64)

        return fields


Encoder = PhaseEncoder | LeeEncoder
_ENCODERS: dict[str, type[Encoder]] = {"phase": PhaseEncoder, "lee": LeeEncoder, "binary": BinaryEncoder}


def encoder_of(encoding: Encoding) -> Encoder:
    return _ENCODERS[encoding.kind](encoding)


def _grid(shape: tuple[int, int], side_px: int) -> list[int]:
    return [-(-side // side_px) for side in shape]
