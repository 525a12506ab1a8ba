"""The gratings whose light a medium takes: their centre is the carrier, and their reach the bandwidth."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.facts import Passband
from hil.bench.patterns import Pattern
from hil.bench.ports import Encoding, Pair
from hil.benchfile.footprint import input_px
from hil.calibrate.exposure import auto_expose
from hil.calibrate.link.encoders import PhaseEncoder, encoder_of
from hil.calibrate.link.start import encoding_of
from hil_devices.contracts import Region

_COARSE = 4  # squares this many inputs wide keep their light near the carrier
_LEAST_KEPT = 0.5  # of the fine squares' light, that coarse ones give if the carrier is right
_BISECTIONS = 5
_REACH = 3.0  # the edge is looked for within this factor of the nominal bandwidth, if there is one
_MOST_OFFSET = 0.35  # of the bandwidth: a band that is off centre by less is not worth a grating's wraps
# The light at the band's edge, over that within it. Mirrors that are only on or off always send half of their
# amplitude straight on, so their gratings lose less.
_EDGE_LEVELS = {"phase": 0.23, "lee": 0.23, "binary": 0.68}


def search_carrier(bench: Bench) -> Pair | None:
    """A grating that sends light to the camera, if the bench file's does not. It needs no gamma table.

    Fine squares scatter some light in any direction, and coarse ones only along the carrier.
    """
    encoding, rng = encoding_of(bench), np.random.default_rng(0)
    shape, side_px = bench.devices[encoding.panel].spec.shape, input_px(bench.file, encoding.panel)

    def totals(carriers: list[Pair], square_px: int) -> NDArray:
        encoders = (encoder_of(replace(encoding, carrier=carrier)) for carrier in carriers)
        dark = bench.dark()  # the frames are unguarded, since all of them may miss the medium
        frames = bench.snap(encoder.speckle(rng, shape, square_px) for encoder in encoders)
        return (frames.pixels - dark).sum(axis=(1, 2), dtype=float)

    def is_right(carrier: Pair) -> bool:
        coarse, fine = (totals([carrier] * 3, side).sum() for side in (_COARSE * side_px, side_px))
        return coarse > _LEAST_KEPT * fine

    if encoding.kind == "binary" or is_right(encoding.carrier):
        return None
    # Stripes have an order on each side, so half of the plane is enough.
    steps = np.arange(-0.5, 0.5, 0.5 / side_px)[1:].round(6)
    carriers = [(float(row), float(column)) for row in steps for column in steps if (row, column) >= (0, 0)]
    with bench.keeping_view():  # the right grating is far brighter than the light that the exposure suits
        shortest_s = bench.camera.spec.exposure_range_s[0]
        bench.set_view(exposure_s=max(bench.view().exposure_s / 8, shortest_s))
        light = totals(carriers, side_px)
    bright = np.argsort(light)[::-1][:12]
    near = [
        index
        for index in bright
        if np.hypot(*np.subtract(carriers[index], carriers[bright[0]])) < 1 / side_px
    ]
    found = np.average(np.array(carriers)[near], axis=0, weights=light[near])
    # Of the two orders, take the one nearer to the file's.
    row, column = found * (-1 if found @ encoding.carrier < 0 else 1)
    return round(float(row), 4), round(float(column), 4)


def measure_passband(bench: Bench, region: Region, nominal_bandwidth: float | None) -> Passband:
    """Tilt the light in four directions, and find by bisection where most of it is lost."""
    encoding = encoding_of(bench)
    directions = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    low = nominal_bandwidth / _REACH if nominal_bandwidth else 1 / min(region.shape)
    high = min(0.5, nominal_bandwidth * _REACH) if nominal_bandwidth else 0.5
    with bench.keeping_view():
        inside = [_tilted(encoding, region, 0.5 * low * each) for each in directions]
        if encoding.kind == "binary":  # the bands must be several, for half of the mirrors to be on
            inside = [
                _tilted(encoding, region, max(low, 2 / min(region.shape)) * each) for each in directions
            ]
        auto_expose(bench, inside)
        level = _EDGE_LEVELS[encoding.kind] * _totals(bench, inside).mean()
        bounds = np.tile(np.log([low, high]), (len(directions), 1))
        for _ in range(_BISECTIONS):
            tried = bounds.mean(axis=1)
            tilts = directions * np.exp(tried)[:, None]
            is_lost = _totals(bench, [_tilted(encoding, region, tilt) for tilt in tilts]) < level
            bounds[np.arange(len(bounds)), is_lost.astype(int)] = tried
    edges = np.exp(bounds.mean(axis=1))
    bandwidth, offset = float(edges.mean()), (edges[::2] - edges[1::2]) / 2
    if encoding.kind != "binary" and np.hypot(*offset) > _MOST_OFFSET * bandwidth:
        return Passband(
            carrier=np.add(encoding.carrier, offset).round(4).tolist(), bandwidth=round(bandwidth, 4)
        )
    return Passband(carrier=encoding.carrier, bandwidth=round(bandwidth + float(np.abs(offset).max()) / 2, 4))


def is_carrier_reversed(bench: Bench, region: Region) -> bool:
    """Whether the opposite grating sends more light."""
    encoding = encoding_of(bench)
    patterns = [_tilted(encoding, region, factor * np.array(encoding.carrier)) for factor in (0, -2)]
    with bench.keeping_view():
        auto_expose(bench, patterns)
        forwards, backwards = _totals(bench, patterns)
    return bool(backwards > forwards)


def _tilted(encoding: Encoding, region: Region, tilt: NDArray) -> Pattern:
    ramp = PhaseEncoder(replace(encoding, carrier=tuple(tilt))).ramp(region.shape)
    return encoder_of(encoding).phases(ramp, 1, region)


def _totals(bench: Bench, patterns: list[Pattern]) -> NDArray:
    """A pattern that meets the medium may clip, which matters little to its total."""
    return bench.measure(patterns, saturated=1).sum(axis=(1, 2), dtype=float)
