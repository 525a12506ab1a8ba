"""Drawn images for the transfer experiments of Rahmani et al. (2018), and variations of a training set."""

import cv2
import numpy as np
from numpy.typing import NDArray

from hil_models.imaging.choices import IMAGE_SIDE

Pictures = NDArray[np.uint8]

CANVAS = 8 * IMAGE_SIDE
MAX_SHIFT_PX = 2
_HALF_SIZE = 0.36  # half a drawing's width, as a share of the image's
_PEN_PX = CANVAS // 11  # about 2.5 pixels of the finished image


def drawings() -> Pictures:
    """A heart, a house, a cross and a star."""
    angle = np.linspace(0, 2 * np.pi, 100)
    heart = [np.sin(angle) ** 3, -np.cos(np.outer(angle, [1, 2, 3, 4])) @ [0.81, -0.31, -0.12, -0.06] - 0.15]
    house = [[-0.8, -0.8, 0.8, 0.8, -0.8, 0, 0.8], [-0.1, 1, 1, -0.1, -0.1, -1, -0.1]]
    cross = [[-1, 1, 0, 0, 0], [0, 0, 0, -1, 1]]
    points = np.arange(6) * 0.8 * np.pi
    return np.stack([_stroke(line) for line in (heart, house, cross, [np.sin(points), -np.cos(points)])])


def animation(frames: int = 12) -> Pictures:
    """A ring that circles the middle, like the moving doughnut of Rahmani et al."""
    ring = 0.5 * np.exp(1j * np.linspace(0, 2 * np.pi, 60))
    centres = 0.55 * np.exp(2j * np.pi * np.arange(frames) / frames)
    return np.stack([_stroke([(ring + centre).real, (ring + centre).imag]) for centre in centres])


def _stroke(line: list) -> Pictures:
    """One image [row, column] of the line through the points [(x, y), point], which run from -1 to 1."""
    canvas = np.zeros((CANVAS, CANVAS), np.uint8)
    corners = np.rint((np.transpose(line) * _HALF_SIZE + 0.5) * CANVAS).astype(np.int32)
    cv2.polylines(canvas, [corners], False, (255,), _PEN_PX)
    return np.asarray(cv2.resize(canvas, (IMAGE_SIDE, IMAGE_SIDE), interpolation=cv2.INTER_AREA), np.uint8)


def plane_waves(count: int, max_cycles: float, seed: int) -> Pictures:
    """The wrapped phase ramps of plane waves, as greys, with up to `max_cycles` across the image."""
    rng = np.random.default_rng(seed)
    tilts = max_cycles * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
    axis = (np.arange(IMAGE_SIDE) - (IMAGE_SIDE - 1) / 2) / IMAGE_SIDE
    turns = tilts.real[:, None, None] * axis[:, None] + tilts.imag[:, None, None] * axis
    return np.rint((turns + 0.5) % 1 * 255).astype(np.uint8)


def varied(images: Pictures, count: int, seed: int) -> Pictures:
    """`count` images: the originals first, then copies that are turned, mirrored and shifted."""
    rng = np.random.default_rng(seed)
    result = images[np.arange(count) % len(images)]
    for copy in result[len(images) :]:
        turned = np.rot90(copy.T if rng.random() < 0.5 else copy, int(rng.integers(4)))
        top, left = rng.integers(2 * MAX_SHIFT_PX + 1, size=2)
        copy[:] = np.pad(turned, MAX_SHIFT_PX)[top : top + len(copy), left : left + len(copy)]
    return result
