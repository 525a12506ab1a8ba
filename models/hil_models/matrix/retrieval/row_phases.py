"""The phase that each row keeps after retrieval, from a second, defocused plane.

`align_rows` gives a start from one plane, but has to assume a flat wavefront on the camera. Here the phases
are those under which the retrieved fields propagate into what the second camera saw.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn.functional import grid_sample

DEFOCUS_FACTORS = np.geomspace(0.5, 2, 21)  # on the nominal distance, for the coarse search
TURNS_RAD = np.radians([0, -2.5, 2.5, -5, 5])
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
    is_conjugate: bool
    """The frames show that every phase has the other sign. The factors are for the rows as they were."""
    transposed: bool
    flipped: tuple[bool, bool]
    rotation_rad: float
    defocus_m: float
    correlation: float
    """Of the second plane's frames with their prediction."""


def fit_row_phases(fields: NDArray, pitch_m: float, wavelength_m: float, plane: SecondPlane) -> RowPhases:
    """Correct the roughly aligned `fields` [frame, row, column] until they give the frames of `plane`.

    The distance and the second camera's offset, orientation and slight turn are fitted too. Lengths are all
    in one space, such as the first camera's.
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
        # Conjugate fields give the same frames at the opposite defocus.
        found = (defocus_m * plane.defocus_m < 0, *model.orientation, float(model.rotation_rad()))
        return RowPhases(
            model.factors().numpy(),
            *found,
            math.copysign(defocus_m, plane.defocus_m),
            float(model.correlation()),
        )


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
        self.found_factor, self.found_turn_rad, self.found_shift_px = 1.0, 0.0, torch.zeros(2)
        self.orientation = False, (False, False)
        self.phases = nn.Parameter(torch.zeros(fields.shape[1:]))
        self.defocus, self.turn, self.shift = (nn.Parameter(torch.zeros(size)) for size in ((), (), 2))

    def search(self) -> None:
        """Try every orientation, whole-sample shift and coarse distance of either sign, at a few turns."""
        factors = np.append(DEFOCUS_FACTORS, -DEFOCUS_FACTORS)
        far = torch.stack([_fluctuation(self._far(self.fields[:SEARCH_FRAMES], each)) for each in factors])
        spectra, frames, side = torch.fft.rfft2(far).conj(), self.frames, self.shape[0]
        best = -math.inf
        for transposed, *flipped in itertools.product((False, True), repeat=3):
            oriented = (frames.mT if transposed else frames).flip(
                [1 + axis for axis in (0, 1) if flipped[axis]]
            )
            for turn_rad in TURNS_RAD:
                points_px = _turned(self.points_px, torch.tensor(float(turn_rad)))
                seen = torch.fft.rfft2(_fluctuation(_resample(oriented[:SEARCH_FRAMES], points_px)[0]))
                overlaps = torch.fft.irfft2((spectra * seen).sum(1), self.shape)
                if overlaps.max() > best:
                    which, *peak = np.unravel_index(int(overlaps.argmax()), overlaps.shape)
                    best, self.frames = float(overlaps.max()), oriented
                    self.orientation = transposed, (flipped[0], flipped[1])
                    self.found_factor, self.found_turn_rad = float(factors[which]), float(turn_rad)
                    self.found_shift_px = (
                        (torch.tensor(peak) + side // 2) % side - side // 2
                    ) * self.sample_px

    def factors(self) -> Tensor:
        tilt = self.ramps @ (self.tilt_of @ self.phases.flatten())
        return torch.exp(1j * (self.phases - tilt.view_as(self.phases)))

    def defocus_factor(self) -> Tensor:
        return self.found_factor + _STEP_SCALE * self.unit * self.defocus / self.lag_rad.std()

    def rotation_rad(self) -> Tensor:
        return self.found_turn_rad + _STEP_SCALE * self.unit**2 * self.turn

    def correlation(self) -> Tensor:
        shift_px = self.found_shift_px + self.unit * self.sample_px * self.shift
        seen, inside = _resample(self.frames, _turned(self.points_px + shift_px, self.rotation_rad()))
        guess = self._far(self.fields * self.factors(), self.defocus_factor())
        return torch.cosine_similarity(
            _fluctuation(guess * inside).flatten(), _fluctuation(seen * inside).flatten(), 0
        )

    def _far(self, near: Tensor, defocus_factor: Tensor | float) -> Tensor:
        far = torch.fft.ifft2(
            torch.fft.fft2(near, self.shape) * torch.exp(1j * self.lag_rad * defocus_factor)
        )
        return torch.view_as_real(far).square().sum(-1)


def _turned(points: Tensor, turn_rad: Tensor) -> Tensor:
    cos, sin = turn_rad.cos(), turn_rad.sin()
    return points @ torch.stack([cos, sin, -sin, cos]).reshape(2, 2)


def _resample(frames: Tensor, points_px: Tensor) -> tuple[Tensor, Tensor]:
    """The frames at `points_px` [row, column, 2] from their middle, and which points lie on them."""
    scaled = points_px / (torch.tensor(frames.shape[1:]) / 2)
    values = grid_sample(frames[None], scaled.flip(-1)[None], "bicubic", align_corners=False)[0]
    return values, scaled.detach().abs().amax(-1) < _INSIDE


def _fluctuation(intensities: Tensor) -> Tensor:
    """The speckle without its envelope, which would match under any phases."""
    scaled = intensities / intensities.mean()
    return scaled - scaled.mean(0)
