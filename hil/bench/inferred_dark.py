"""A dark frame for a bench on which nothing can block the light.

A camera's black level is what remains at zero exposure. Its hot pixels grow with the exposure as light does,
so they are told by standing above their neighbours whatever the panels show.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from hil.bench.darkness import Darkness, noise_of
from hil.bench.patterns import DmdPattern, Pattern, Step
from hil.bench.plain_patterns import marked, random_blocks
from hil.bench.views import Views
from hil.benchfile import BenchFile
from hil_devices.contracts import Frames
from hil_devices.errors import BenchError, InputError

Take = Callable[[list[Step]], Frames]

_REPEATS = 8
_LONGER = 3  # the second exposure, over the shortest
_SPECKLES = 12
_CLIPPED = 0.9  # of the full scale
_UNLIT_SIGMAS = 6  # of growth between the two exposures, up to which a pixel shows its own black level
_DIMMEST_SHARE = 0.1  # of the pixels, that give the black level if all are lit
_HOT_SCATTERS = 20  # median deviations; the darkest of several speckles passes this once in 10,000 pixels
_HOT_CONTRAST = 3  # over its neighbours, which a spot of light 2.5 pixels wide does not reach


def infer_dark(file: BenchFile, views: Views, name: str, take: Take) -> Darkness:
    """At the detector's present settings. Leaves other patterns on the panels."""
    kind = file.devices[name].kind
    if kind == "photodiode":
        return _zero_volts(name, take([()] * _REPEATS))
    if kind != "camera":
        raise InputError(
            f"{name} needs a dark reading, but nothing can block its light: add a shutter, "
            "or a laser with a driver"
        )
    *speckles, dim = _scatterings(file)
    black = _black_level(file, views, name, lambda count: take([speckles[0]] * count))
    darkest = take([*speckles, dim]).pixels.min(axis=0)
    hot = _hot_counts(darkest - black.mean, black.faintest + 1)  # rounding can add a count
    return replace(black, mean=np.minimum(black.mean + hot, black.top), sound=hot == 0)


def _zero_volts(name: str, frames: Frames) -> Darkness:
    """A voltage does not fall with the exposure, so the amplifier's offset stays unknown."""
    top, zero = 2**frames.bits - 1, 2 ** (frames.bits - 1)
    return Darkness(np.array(zero, np.float32), np.array(True), top, top - zero, noise_of(frames.pixels))


def _scatterings(file: BenchFile) -> Iterator[Step]:
    """Speckle, which has no focus that could clip, and last a step that sends most light off the path."""
    rng, dmds, slms = np.random.default_rng(0), file.names("dmd"), file.names("slm")
    for _ in range(_SPECKLES):
        yield [random_blocks(file, panel, rng) for panel in dmds + slms]
    yield [_dimmest(file, panel) for panel in dmds + slms]


def _dimmest(file: BenchFile, panel: str) -> Pattern:
    """Every mirror off, or a chequerboard of single pixels, which diffracts the light as far as can be."""
    pattern = marked(file, panel, np.indices(file.devices[panel].spec.shape).sum(axis=0) % 2 == 1)
    if isinstance(pattern, DmdPattern):
        return replace(pattern, planes=np.zeros_like(pattern.planes))
    return pattern


def _black_level(file: BenchFile, views: Views, camera: str, take: Callable[[int], Frames]) -> Darkness:
    """Extrapolates two short exposures to none."""
    shortest_s, longest_s = file.devices[camera].spec.exposure_range_s
    with views.keeping(camera):
        short_s, frames = views.set(camera, exposure_s=shortest_s).exposure_s, take(_REPEATS)
        long_s = views.set(camera, exposure_s=min(_LONGER * short_s, longest_s)).exposure_s
        long = take(_REPEATS // 2).pixels.mean(axis=0, dtype=np.float32)
    top, short = 2**frames.bits - 1, frames.pixels.mean(axis=0, dtype=np.float32)
    usable, growth = long < _CLIPPED * top, long - short
    if long_s <= short_s or not usable.any():
        why = f"every pixel clips in {long_s:g} s" if long_s > short_s else "it has only one exposure"
        raise BenchError(
            f"{camera}: nothing can block the light, and no dark frame can be worked out, since {why}. "
            "Add a shutter or a filter"
        )
    dimmest = long <= np.quantile(long[usable], _DIMMEST_SHARE)
    noise = noise_of(frames.pixels[:, dimmest])
    unlit = dimmest | usable & (growth <= _UNLIT_SIGMAS * noise)
    at_zero = short - growth * np.float32(short_s / (long_s - short_s))
    level = float(np.median(at_zero[unlit]))
    # In a lit pixel the laser's noise outweighs what sets it apart from the others.
    mean = np.where(unlit, at_zero, np.float32(level))
    return Darkness(mean, np.ones(mean.shape, bool), top, top - level, noise)


def _hot_counts(darkest: NDArray[np.float32], faintest: float) -> NDArray[np.float32]:
    """What each hot pixel adds, and 0 elsewhere, from the least that each pixel read under any pattern."""
    excess = darkest - _local_median(darkest)
    rows, columns = np.nonzero(excess > np.maximum(faintest, _HOT_SCATTERS * _local_median(np.abs(excess))))
    around = np.lib.stride_tricks.sliding_window_view(np.pad(excess, 1), (3, 3))[rows, columns]
    # The third highest of the nine, since the pixel itself is one and a neighbour may be hot too.
    is_alone = excess[rows, columns] > _HOT_CONTRAST * np.sort(around.reshape(-1, 9))[:, -3]
    counts, hot = np.zeros_like(excess), (rows[is_alone], columns[is_alone])
    counts[hot] = excess[hot]
    return counts


def _local_median(image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Mirrored at the edges, where repeating the last pixel would count a hot one many times."""
    return np.asarray(cv2.medianBlur(np.pad(image, 2, "reflect"), 5), np.float32)[2:-2, 2:-2]
