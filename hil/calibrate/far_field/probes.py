"""The patterns that a far field's model is fitted to, and their frames."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hil.bench.bench import Bench
from hil.bench.patterns import enlarge
from hil.benchfile.inspection.light import LONGEST_S
from hil.calibrate.exposure import auto_expose, whole_periods_s
from hil.calibrate.far_field.looking import on_panel, take
from hil_devices.codecs import TAU, GammaTable
from hil_models.twin.fit import Frames, Probes

_WHOLE, _TILED, _UNSEEN = 14, 24, 3
_BLOCK_CYCLES = 0.6  # a block's side times the band: its light then just fills the band
_TILES_ACROSS = 4
_FINE_PX = (1, 2, 3)
_FINE_RAD = 0.9
_BRIGHT_QUANTILE, _FILL = 0.995, 0.4


def speckle_codes(bench: Bench, table: GammaTable, band: float, rng: np.random.Generator) -> NDArray:
    """Blocks of random phase, on a grid that starts anywhere."""
    height, width = bench.slm.spec.shape
    side = round(_BLOCK_CYCLES / band)
    blocks = table.encode(rng.uniform(0, TAU, (height // side + 2, width // side + 2)))
    top, left = rng.integers(side, size=2)
    return enlarge(blocks, side)[top : top + height, left : left + width]


def expose_for_speckle(bench: Bench, codes: NDArray) -> None:
    """The zero order can be a hundred times as bright as the speckle, so it is left to clip."""
    pattern = on_panel(bench, codes)
    exposure_s = auto_expose(bench, [pattern], fill=_FILL)
    (frame,), _ = take(bench, [pattern])
    wanted_s = exposure_s * frame.max() / max(np.quantile(frame, _BRIGHT_QUANTILE), 1)
    longest_s = min(LONGEST_S, bench.camera.spec.exposure_range_s[1])
    bench.set_view(exposure_s=whole_periods_s(bench, min(wanted_s, longest_s)))


def measure_probes(bench: Bench, table: GammaTable, band: float) -> Probes:
    rng = bench.rng("far-field probes")

    def frames(codes: list[NDArray]) -> Frames:
        return Frames(np.stack(codes), *take(bench, (on_panel(bench, each) for each in codes)))

    whole, unseen = (
        frames([speckle_codes(bench, table, band, rng) for _ in range(count)]) for count in (_WHOLE, _UNSEEN)
    )
    side = min(bench.slm.spec.shape) // _TILES_ACROSS
    tiles = [_tile(table, side, band, index, rng) for index in range(_TILED)]
    with bench.keeping_view():
        expose_for_speckle(bench, tiles[0])
        return Probes(whole, frames(tiles), unseen, bench.view().region[:2], band)


def _tile(table: GammaTable, side: int, band: float, index: int, rng: np.random.Generator) -> NDArray:
    """Like a hologram, with slopes and wraps, and with fine detail whose fading shows the crosstalk.

    Each tile wraps at another phase, so that together they use every code.
    """
    cycles = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2))
    phase = np.angle(np.fft.ifft2(np.exp(1j * rng.uniform(0, TAU, cycles.shape)) * (cycles < band)))
    fine_px = _FINE_PX[index % len(_FINE_PX)]
    fine = enlarge(rng.standard_normal((math.ceil(side / fine_px),) * 2), fine_px)[:side, :side]
    depth = ndimage.gaussian_filter(rng.standard_normal(cycles.shape), 0.2 / band, mode="wrap")
    phase += _FINE_RAD * fine * (depth > 0) * (index % 2)
    travel = np.maximum.accumulate(np.abs(table.phase_rad - table.phase_rad[0]))
    start = max(travel[-1] - TAU, 0) * np.clip(1.5 * index / (_TILED - 1) - 0.25, 0, 1)
    return np.searchsorted(travel, start + phase % TAU).clip(max=len(travel) - 1)
