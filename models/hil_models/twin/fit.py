"""Fitting the model to speckle: coded-diffraction phase retrieval, with the panel's response unknown too.

Only the light near the zero order is fitted. It follows from the panel's field on a grid of coarse cells, so
a large panel costs little more than a small one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hil_models.descent import minimise
from hil_models.metrics import pearson
from hil_models.twin.beam import pixel_axes
from hil_models.twin.camera_map import CameraMap, sample
from hil_models.twin.model import BenchModel, power_of, waves

_CELLS = 80  # across the panel's shorter side
_BAND = 0.3  # cycles a cell; the rest of the cells' band is left for the wavefront's own slopes
_OVERSAMPLING = 1.2  # of the far field
_LOBES = 4  # of the Lanczos kernel that gathers pixels into cells
_CURVATURES_WAVES = np.arange(-8, 8.1, 0.25)
_FLOOR = 0.05  # of a frame's mean. Under it, the camera's read noise outweighs the shot noise
_BEAM_STEPS, _ROUND_STEPS, _MOST_ROUNDS = 30, 25, 12
_STALLED = 0.85  # of the last round's loss
_NUDGE_PX = 0.25


@dataclass(frozen=True)
class Frames:
    """Patterns of one size, and what the camera saw of each. A pattern smaller than the panel was tiled."""

    codes: NDArray[np.integer]
    counts: NDArray[np.float32]
    """Less the dark frame."""
    clipped: NDArray[np.bool_]


@dataclass(frozen=True)
class Probes:
    whole: Frames
    """Patterns that never repeat, which fix the beam."""
    tiled: Frames
    """Small tiles, which fix the crystal. It is worked out for every pixel, so its cost is the tile's."""
    unseen: Frames
    """Whole patterns that only judge the fit."""
    corner_px: tuple[int, int]
    """Of the frames, on the camera."""
    band: float
    """The frames hold every grating up to this many cycles a pixel, along each of the panel's axes."""


@dataclass(frozen=True)
class Fit:
    """How well the model predicts frames that it has not seen."""

    residual: float
    """The rms error, over the frames' own deviation."""
    correlation: float
    measured: NDArray[np.float32]
    predicted: NDArray[np.float32]


def cell_px(shape: tuple[int, int]) -> int:
    return max(1, round(min(shape) / _CELLS))


def widest_band(shape: tuple[int, int]) -> float:
    return _BAND / cell_px(shape)


def fit(model: BenchModel, probes: Probes) -> Fit:
    """Fit the model in place. Its gamma curve and its camera's map must be roughly right already."""
    beam, crystal, band = model.beam, model.crystal, _Band(model, probes)
    with torch.no_grad():
        cells = band.cells(probes.whole)
        error = band.error_of([probes.whole])

        def error_at(curvature_waves: float) -> float:
            beam.curvature_waves = float(curvature_waves)
            return float(error(cells))

        # The nominal defocus counts with either sign, since the phase's own sign is unknown.
        tried = np.unique(np.add.outer([beam.curvature_waves, -beam.curvature_waves], _CURVATURES_WAVES))
        beam.curvature_waves = float(min(tried, key=error_at))
    minimise(lambda: error(cells), [(beam.knots, 30.0)], _BEAM_STEPS)
    last = np.inf
    for _ in range(_MOST_ROUNDS):
        if (loss := _fit_together(model, probes, band)) > _STALLED * last:
            break
        last = loss
    crystal.tidy()
    return _judge(model, probes, band)


def _fit_together(model: BenchModel, probes: Probes, band: "_Band") -> float:
    """Returns the loss. The whole patterns keep the last round's crystal, but for its unmodulated light."""
    crystal, error = model.crystal, band.error_of([probes.whole, probes.tiled])
    with torch.no_grad():
        modulated = band.cells(probes.whole) - band.plain * torch.view_as_complex(crystal.unmodulated)

    def loss() -> Tensor:
        whole = modulated + band.plain * torch.view_as_complex(crystal.unmodulated)
        return error(torch.cat([whole, band.cells(probes.tiled)]))

    of_crystal = [(crystal.knots_rad, 10), (crystal.taps, 2), (crystal.lean_px, 2), (crystal.unmodulated, 2)]
    minimise(loss, [(model.beam.knots, 30.0), (band.warp_px, 5), *of_crystal], _ROUND_STEPS)
    final = float(loss().detach())
    change = band.warp_px.detach().numpy() / probes.band
    model.camera = CameraMap(model.camera.zero_px, model.camera.px_per_cycle + change)
    band.warp_px.data.zero_()
    return final


def _judge(model: BenchModel, probes: Probes, band: "_Band") -> Fit:
    """Through the whole model, pixel by pixel, with none of the fit's short cuts."""
    measured, usable = band.seen([probes.unseen]), band.usable([probes.unseen])
    with torch.no_grad():
        fields = [model(model.crystal.phases(codes[None]), *band.cycles) for codes in probes.unseen.codes]
    predicted = torch.cat(fields).abs().square()
    ours, theirs = (_of_unit_mean(each, usable)[usable].numpy() for each in (predicted, measured))
    residual = float(np.sqrt(np.mean((ours - theirs) ** 2)) / theirs.std())
    correlation = float(pearson(ours[None], theirs[None])[0])
    return Fit(residual, correlation, (measured * usable).numpy(), (predicted * usable).numpy())


class _Band:
    """The model and the frames, both on one grid of gratings round the zero order."""

    def __init__(self, model: BenchModel, probes: Probes) -> None:
        self._model, self._corner_px = model, probes.corner_px
        shape, cell = model.path.shape, cell_px(model.path.shape)
        self.cycles = [
            np.linspace(-probes.band, probes.band, round(2 * probes.band * side * _OVERSAMPLING))
            for side in shape
        ]
        counts = [side // cell + 2 * _LOBES for side in shape]
        self._cells_px = [(torch.arange(count) - (count - 1) / 2) * cell for count in counts]
        self._waves = list(map(waves, self.cycles, self._cells_px))
        self._gathers = []
        for cells, pixels in zip(self._cells_px, pixel_axes(shape), strict=True):
            distance = (cells[:, None] - pixels) / cell
            self._gathers.append(
                distance.sinc() * (distance / _LOBES).sinc() * (distance.abs() < _LOBES) / cell
            )
        self.plain = torch.outer(*(gather.sum(dim=1) for gather in self._gathers))
        """The cells of a panel that changes nothing."""
        self._folded: dict[tuple[int, ...], list[Tensor]] = {shape: self._gathers}
        self.warp_px = torch.zeros(2, 2, requires_grad=True)
        """A small change to the camera's map: the shift at the band's edge [camera's axis, panel's axis]."""

    def cells(self, frames: Frames) -> Tensor:
        """The panel's transmission [pattern, row, column], with no more detail than the band needs."""
        crystal, tile = self._model.crystal, frames.codes.shape[1:]
        if tile not in self._folded:
            self._folded[tile] = [
                torch.zeros(len(gather), side).index_add(1, torch.arange(gather.shape[1]) % side, gather)
                for gather, side in zip(self._gathers, tile, strict=True)
            ]
        (down, across), is_tile = self._folded[tile], tile != self._model.path.shape
        batches = [frames.codes] if is_tile else frames.codes[:, None]  # a whole panel takes much memory
        fields = (crystal(crystal.phases(codes), is_tile) for codes in batches)
        return torch.cat(
            [torch.complex(down @ (t.real @ across.T), down @ (t.imag @ across.T)) for t in fields]
        )

    def _places_px(self) -> NDArray[np.float64]:
        return self._model.camera.grid_pixels(*self.cycles) - self._corner_px

    def seen(self, groups: list[Frames], nudge_px: NDArray | float = 0.0) -> Tensor:
        places = self._places_px() + nudge_px
        return torch.tensor(np.stack([sample(frame, places) for each in groups for frame in each.counts]))

    def usable(self, groups: list[Frames]) -> Tensor:
        places = self._places_px()
        clipped = [sample(frame.astype(np.float32), places, 1) for each in groups for frame in each.clipped]
        return torch.tensor(np.stack(clipped) == 0)

    def error_of(self, groups: list[Frames]) -> Callable[[Tensor], Tensor]:
        """The loss for these frames' cells. It compares amplitudes, whose shot noise is even."""
        usable = self.usable(groups).float()

        def amplitudes(nudge_px: NDArray | float) -> Tensor:
            return (_of_unit_mean(self.seen(groups, nudge_px), usable).clamp(min=0) + _FLOOR).sqrt()

        seen = amplitudes(0.0)
        slopes = [(amplitudes(step) - amplitudes(-step)) / (2 * _NUDGE_PX) for step in _NUDGE_PX * np.eye(2)]
        rows, columns = (torch.linspace(-1, 1, len(cycles)) for cycles in self.cycles)

        def error(cells: Tensor) -> Tensor:
            fields = self._waves[0] @ ((cells * self._model.beam(self._cells_px)) @ self._waves[1].T)
            power = _of_unit_mean(power_of(fields), usable)
            moved = seen + sum(
                slope * (by_row * rows[:, None] + by_column * columns)
                for slope, (by_row, by_column) in zip(slopes, self.warp_px, strict=True)
            )
            return (((power + _FLOOR).sqrt() - moved).square() * usable).mean()

        return error


def _of_unit_mean(frames: Tensor, usable: Tensor) -> Tensor:
    """Each frame has a brightness of its own, since the laser is noisy."""
    return frames * (usable.sum(dim=(1, 2), keepdim=True) / (frames * usable).sum(dim=(1, 2), keepdim=True))
