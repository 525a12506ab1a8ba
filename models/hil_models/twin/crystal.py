"""How an SLM turns codes into light: its gamma curve, its crosstalk and its unmodulated light."""

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from scipy.fft import next_fast_len
from torch import Tensor, nn
from torch.nn import functional

_GAMMA_KNOTS = 33
_CROWDING = 1.5  # the knots lie closer at low codes, where a power law bends most
_BOTH = 0.5**0.5  # a diagonal step shows along both axes, and would otherwise count twice
_FIRST_TAPS = (0.0, 0.0, 0.0, 0.01, 0.15, 0.68, 0.15, 0.01, 0.0, 0.0, 0.0)


class Crystal(nn.Module):
    """Every curve is free. The taps and the lean mean what they do in `shaping.panel_model`."""

    def __init__(self, levels: int) -> None:
        super().__init__()
        self._knot_codes = np.linspace(0, 1, _GAMMA_KNOTS) ** _CROWDING * (levels - 1)
        place = torch.tensor(np.interp(np.arange(levels), self._knot_codes, np.arange(_GAMMA_KNOTS))).float()
        self._below = place.long().clamp(max=_GAMMA_KNOTS - 2)
        self._beyond = place - self._below
        self.knots_rad = nn.Parameter(torch.tensor(self._knot_codes * 2 * np.pi / levels).float())
        self.taps = nn.Parameter(torch.tensor([_FIRST_TAPS] * 2))
        self.lean_px = nn.Parameter(torch.zeros(()))
        self.unmodulated = nn.Parameter(torch.zeros(2))
        """Its real and imaginary amplitude, over that of the modulated light at code 0."""

    def set_gamma(self, phase_rad: ArrayLike) -> None:
        """Take on the curve that is nearest to a phase for every code."""
        table = np.asarray(phase_rad) - np.asarray(phase_rad)[0]
        self.knots_rad.data = torch.tensor(np.interp(self._knot_codes, np.arange(len(table)), table)).float()

    def gamma(self) -> Tensor:
        """The phase of every code."""
        return torch.lerp(self.knots_rad[self._below], self.knots_rad[self._below + 1], self._beyond)

    @torch.no_grad()
    def tidy(self) -> None:
        """After a fit: count every phase from code 0's, and let the curve never turn back.

        During the fit, code 0 must stay free. Few pixels show it, so it would drag the whole curve along.
        """
        first, sign = self.knots_rad[0].clone(), (self.knots_rad[-1] - self.knots_rad[0]).sign()
        torch.view_as_complex(self.unmodulated).mul_(torch.exp(-1j * first))
        self.knots_rad.copy_(sign * (sign * (self.knots_rad - first)).cummax(0).values)

    def phases(self, codes: NDArray) -> Tensor:
        indices = torch.as_tensor(codes.astype(np.int64))
        return self.gamma().index_select(0, indices.ravel()).view(indices.shape)

    def blur_taps(self) -> Tensor:
        return self.taps / self.taps.sum(dim=1, keepdim=True)

    def forward(self, phases: Tensor, repeats: bool = False) -> Tensor:
        """The complex transmission [pattern, row, column]. `repeats` says that each pattern is a tile."""
        reach, (height, width) = self.taps.shape[1] // 2 + 1, phases.shape[1:]
        rows, columns = (next_fast_len(side + 2 * reach, real=True) for side in (height, width))
        margins = reach, columns - width - reach, reach, rows - height - reach
        padded = functional.pad(phases, margins, "circular" if repeats else "replicate")
        down, across = self.blur_taps()
        response = torch.outer(
            _response(down, torch.fft.fftfreq(rows)), _response(across, torch.fft.rfftfreq(columns))
        )
        blurred = torch.fft.irfft2(torch.fft.rfft2(padded) * response, (rows, columns))
        blurred = self._leaning(blurred[:, reach - 1 : reach + height + 1, reach - 1 : reach + width + 1])
        return torch.complex(blurred.cos() + self.unmodulated[0], blurred.sin() + self.unmodulated[1])

    def _leaning(self, phases: Tensor) -> Tensor:
        """A step that moves adds its height to the two pixels beside it. The outer pixels are dropped."""
        down, across = phases[:, :, 1:-1].diff(dim=1).abs(), phases[:, 1:-1].diff(dim=2).abs()
        down, across = down[:, 1:] + down[:, :-1], across[:, :, 1:] + across[:, :, :-1]
        steps = _BOTH * (down + across) + (1 - _BOTH) * (down - across).abs()
        return phases[:, 1:-1, 1:-1] + self.lean_px / 2 * steps


def _response(taps: Tensor, cycles: Tensor) -> Tensor:
    shifts = torch.arange(len(taps)) - len(taps) // 2
    return (torch.exp(2j * torch.pi * torch.outer(cycles, shifts)) * taps).sum(dim=1)
