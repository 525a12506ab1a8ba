"""What share of the power a perfect focus would put in one camera pixel, by measurement."""

import math

import numpy as np
from numpy.typing import NDArray

from hil.calibrate.exposure import auto_expose
from hil.procedures.link.link import Link
from hil_devices.contracts import Region
from hil_models.matrix.transmission import TransmissionMatrix
from hil_models.shaping.ideal_spot import binned_share, share_from_matrix, share_from_speckle

_GRAINS = 20_000  # in all the speckles together, which gives their size to about 1%
_SPECKLES = (32, 200)  # the fewest and the most, of two frames each
_BLOCK_CYCLES = 0.2  # of the finest detail that the fibre accepts, across one random block
_MARGIN = 0.15  # of the inputs' region, on each side, in case the fibre takes light from further out
_FILL = 0.4  # of the camera's full scale


def ideal_shares(
    link: Link, tm: TransmissionMatrix, outputs: NDArray[np.intp], foci: NDArray
) -> NDArray[np.float64]:
    """The share of a perfect focus's power in its own pixel, at each of `outputs`.

    `foci` are frames of real foci there. The share is estimated from the matrix and from the size of speckle
    grains, and the larger on average is kept. Both are measured, so a wrong NA in the file does not matter.
    """
    shares, modes = share_from_matrix(tm.matrix, outputs)
    # The matrix has rows for every `stride`th lit pixel, and none for a spot's tails further out.
    shares *= foci[:, link.light.lit].sum(axis=1) / foci.sum(axis=(1, 2)) / link.stride**2
    frames = _even_speckle(link, int(np.clip(_GRAINS / modes, *_SPECKLES)))
    points, radius_px = np.argwhere(link.outputs)[outputs], link.light.width_px / 2
    centre = link.light.centre_px
    from_speckle = share_from_speckle(frames, centre, radius_px, link.light.bandwidth, points)
    # Compare sums: the larger of two noisy figures at each point would be too large on average.
    shares *= max(1.0, from_speckle.sum() / shares.sum())
    return binned_share(shares, link.bench.view().binning)


def _even_speckle(link: Link, count: int) -> NDArray[np.float32]:
    """Frames of random blocks, so fine that they scatter evenly over every angle that the fibre accepts."""
    bench, rng = link.bench, link.bench.rng("even speckle")
    side_px = max(1, round(_BLOCK_CYCLES / link.port.encoding.bandwidth))
    margin = math.ceil(_MARGIN * link.region.height)
    top, left = (max(0, start - margin) for start in link.region[:2])
    rows, columns = (
        min(link.region.height + 2 * margin, size - start) // side_px
        for size, start in zip(bench.devices[link.panel].spec.shape, (top, left), strict=True)
    )
    region = Region(top, left, rows * side_px, columns * side_px)
    phases = rng.uniform(0, 2 * np.pi, (count, rows, columns))
    patterns = [link.encoder.phases(each + turn, side_px, region) for each in phases for turn in (0, np.pi)]
    with bench.keeping_view():
        auto_expose(bench, patterns[:8], fill=_FILL)
        frames = bench.measure(patterns, label="Measuring the speckle's grains")
    # Light that no block steers beats with the speckle, which would widen the grains. Half a turn undoes it.
    return frames[::2] + frames[1::2]
