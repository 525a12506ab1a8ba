"""The phase that each row keeps after retrieval, from a second, defocused plane.

`align_rows` gives a start from one plane, but has to assume a flat wavefront on the camera. Here the phases
are those under which the retrieved fields propagate into what the second camera saw.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn.functional import grid_sample

DEFOCUS_FACTORS = np.geomspace(0.5, 2, 21)  # on the nominal distance, for the coarse search
SEARCH_FRAMES = 8
FIT_STEPS = 40
_STEP_SCALE = 3  # on the optimiser's units of defocus and turn, to match their effect to that of a phase
_INSIDE = 0.97  # of a frame's half-width; bicubic interpolation further out would reach past the edge


@dataclass(frozen=True)
class SecondPlane:
    frames: NDArray
    """Intensities [frame, row, column], fine enough to interpolate, around the optical axis."""
    pixel_m: float
    defocus_m: float
    """Nominal distance beyond the first plane. The true one may be from half to twice this."""


@dataclass(frozen=True)
class RowPhases:
    factors: NDArray[np.complex64]
    """[row, column] of the output grid: multiply each row of the matrix by its own."""
    defocus_m: float
    correlation: float
    """Of the second plane's frames with their prediction."""


def fit_row_phases(fields: NDArray, pitch_m: float, wavelength_m: float, plane: SecondPlane) -> RowPhases:
    """Correct the roughly aligned `fields` [frame, row, column] until they give the frames of `plane`.

    The distance and the second camera's offset, flips and slight turn are fitted too. Lengths are all in
    one space, such as the first camera's.
    """
    model = _TwoPlanes(torch.tensor(fields, dtype=torch.complex64), pitch_m, wavelength_m, plane)
    model.search()
    optimiser = torch.optim.LBFGS(
        model.parameters(), max_iter=FIT_STEPS, history_size=20, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = (1 - model.correlation()) * model.phases.numel()
        value.backward()
        return value.detach()

    optimiser.step(loss)
    with torch.no_grad():
        defocus_m = float(model.defocus_factor()) * plane.defocus_m
        return RowPhases(model.factors().numpy(), defocus_m, float(model.correlation()))


class _TwoPlanes(nn.Module):
    """Predicts the second camera's frames from the first one's fields, by the angular-spectrum method.

    The parameters are in units that make a step in any one of them change the fit about equally.
    """

    def __init__(self, fields: Tensor, pitch_m: float, wavelength_m: float, plane: SecondPlane) -> None:
        super().__init__()
        self.frames = torch.tensor(plane.frames, dtype=torch.float32)
        self.sample_px = pitch_m / plane.pixel_m
        side = next_fast_len(
            math.ceil(max(*fields.shape[1:], *np.divide(plane.frames.shape[1:], self.sample_px)))
        )
        self.fields, self.shape = fields, (side, side)
        frequencies = torch.fft.fftfreq(side, pitch_m / wavelength_m).square()
        # How far each plane wave falls behind the axial one, for each unit of distance.
        lag = (1 - frequencies[:, None] - frequencies).clamp(min=0).sqrt() - 1
        self.lag_rad = lag * (2 * math.pi * plane.defocus_m / wavelength_m)

        # Each sample's place from the fields' middle. The FFT pads at the far end and is periodic, so the
        # second half of the padding stands for places before the first sample.
        axes = [
            (torch.arange(side) + (side - size) // 2) % side - (side - size) // 2 - (size - 1) / 2
            for size in fields.shape[1:]
        ]
        self.points_px = torch.stack(torch.meshgrid(axes, indexing="ij"), -1) * self.sample_px

        # A tilt of the wavefront looks just like an offset of the second camera, so the start's tilt is kept.
        weights = fields.abs().square().mean(0).flatten()
        ramps = self.points_px[: fields.shape[1], : fields.shape[2]].flatten(0, 1)
        self.ramps = ramps - weights @ ramps / weights.sum()
        self.tilt_of = torch.linalg.solve(self.ramps.T * weights @ self.ramps, self.ramps.T * weights)

        self.unit = 1 / max(fields.shape[1:])
        self.found_factor, self.found_shift_px = 1.0, torch.zeros(2)
        self.phases = nn.Parameter(torch.zeros(fields.shape[1:]))
        self.defocus, self.turn, self.shift = (nn.Parameter(torch.zeros(size)) for size in ((), (), 2))

    def search(self) -> None:
        """Try every flip, whole-sample shift and coarse distance."""
        spectra = {
            float(factor): torch.fft.rfft2(
                _fluctuation(self._far(self.fields[:SEARCH_FRAMES], factor))
            ).conj()
            for factor in DEFOCUS_FACTORS
        }
        best, frames, side = -math.inf, self.frames, self.shape[0]
        for flipped in (frames, frames.flip(1), frames.flip(2), frames.flip(1, 2)):
            seen = torch.fft.rfft2(_fluctuation(_resample(flipped[:SEARCH_FRAMES], self.points_px)[0]))
            for factor, spectrum in spectra.items():
                overlaps = torch.fft.irfft2((spectrum * seen).sum(0), self.shape)
                if overlaps.max() > best:
                    peak = torch.tensor(divmod(int(overlaps.argmax()), side))
                    best, self.frames, self.found_factor = float(overlaps.max()), flipped, factor
                    self.found_shift_px = ((peak + side // 2) % side - side // 2) * self.sample_px

    def factors(self) -> Tensor:
        tilt = self.ramps @ (self.tilt_of @ self.phases.flatten())
        return torch.exp(1j * (self.phases - tilt.view_as(self.phases)))

    def defocus_factor(self) -> Tensor:
        return self.found_factor + _STEP_SCALE * self.unit * self.defocus / self.lag_rad.std()

    def correlation(self) -> Tensor:
        turn = _STEP_SCALE * self.unit**2 * self.turn
        rotation = torch.stack([turn.cos(), turn.sin(), -turn.sin(), turn.cos()]).reshape(2, 2)
        shift_px = self.found_shift_px + self.unit * self.sample_px * self.shift
        seen, inside = _resample(self.frames, self.points_px @ rotation + shift_px)
        guess = self._far(self.fields * self.factors(), self.defocus_factor())
        return torch.cosine_similarity(
            _fluctuation(guess * inside).flatten(), _fluctuation(seen * inside).flatten(), 0
        )

    def _far(self, near: Tensor, defocus_factor: Tensor | float) -> Tensor:
        far = torch.fft.ifft2(
            torch.fft.fft2(near, self.shape) * torch.exp(1j * self.lag_rad * defocus_factor)
        )
        return torch.view_as_real(far).square().sum(-1)


def _resample(frames: Tensor, points_px: Tensor) -> tuple[Tensor, Tensor]:
    """The frames at `points_px` [row, column, 2] from their middle, and which points lie on them."""
    scaled = points_px / (torch.tensor(frames.shape[1:]) / 2)
    values = grid_sample(frames[None], scaled.flip(-1)[None], "bicubic", align_corners=False)[0]
    return values, scaled.detach().abs().amax(-1) < _INSIDE


def _fluctuation(intensities: Tensor) -> Tensor:
    """The speckle without its envelope, which would match under any phases."""
    scaled = intensities / intensities.mean()
    return scaled - scaled.mean(0)
