"""The built-in images: digits and capitals drawn with an unsteady pen, so no download or font is needed."""

import cv2
import numpy as np
from numpy.typing import NDArray

SIDE = 28

# Commas split strokes. A point is its x and y on a grid from 0 to 8, y downwards. "~" rounds a stroke.
_STROKES = {
    "0": "~40 10 14 18 48 78 74 70 40",
    "1": "32 50 48",
    "2": "~12 20 70 73 18, 18 88",
    "3": "~11 40 81 63 34, ~34 74 87 48 17",
    "4": "50 05 85, 60 68",
    "5": "70 20 13, ~13 73 88 28 17",
    "6": "~60 22 16 28 78 74 34 16",
    "7": "10 80 38",
    "8": "~44 12 20 60 72 44 16 28 68 76 44",
    "9": "~72 60 10 14 54 72, 71 58",
    "A": "08 40 88, 25 65",
    "B": "10 18, ~10 70 74 14, ~14 84 88 18",
    "C": "~81 50 01 07 58 87",
    "D": "10 18, ~10 80 88 18",
    "E": "70 10 18 78, 14 64",
    "F": "70 10 18, 14 64",
    "G": "~71 40 01 07 48 87 85, 45 85",
    "H": "10 18, 70 78, 14 74",
    "I": "40 48, 20 60, 28 68",
    "J": "30 80, ~60 66 58 18 15",
    "K": "10 18, 70 14 78",
    "L": "10 18 78",
    "M": "08 10 46 70 88",
    "N": "18 10 78 70",
    "O": "~40 00 08 88 80 40",
    "P": "10 18, ~10 80 84 15",
    "Q": "~40 00 07 77 70 40, 45 88",
    "R": "10 18, ~10 70 74 14, 34 78",
    "S": "~71 40 01 13 75 87 48 17",
    "T": "00 80, 40 48",
    "U": "~10 15 18 78 75 70",
    "V": "00 48 80",
    "W": "00 28 43 68 80",
    "X": "10 78, 70 18",
    "Y": "10 44 70, 44 48",
    "Z": "10 70 18 78",
}
CHARACTERS = "".join(_STROKES)

_OVERSAMPLING = 3
_FRACTION_BITS = 4  # OpenCV takes sub-pixel points as fixed-point integers
_HALF_SIZE_PX = (6.8, 8.6)  # half a glyph's usual width and height


def draw_glyphs(count: int, classes: int, seed: int) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Images [count, 28, 28] of the first `classes` characters, in equal shares, and their labels."""
    rng = np.random.default_rng([seed, classes])
    labels = rng.permutation(np.arange(count, dtype=np.int64) % classes)
    images = np.empty((count, SIDE, SIDE), np.uint8)
    for label in range(classes):
        members = np.flatnonzero(labels == label)
        strokes = _vary(_parse(_STROKES[CHARACTERS[label]]), len(members), rng)
        pen_widths = rng.integers(5, 10, len(members)).tolist()
        for member, pen_width, *lines in zip(members, pen_widths, *strokes, strict=True):
            canvas = np.zeros((SIDE * _OVERSAMPLING,) * 2, np.uint8)
            cv2.polylines(canvas, lines, False, 255, pen_width, cv2.LINE_8, _FRACTION_BITS)
            images[member] = cv2.resize(canvas, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return images, labels


def _parse(glyph: str) -> list[NDArray]:
    """Each stroke as points [point, (x, y)] from -1 to 1."""
    strokes = []
    for text in glyph.split(", "):
        points = np.array([[int(x), int(y)] for x, y in map(tuple, text.lstrip("~").split())]) / 4 - 1
        for _ in range(2 if text.startswith("~") else 0):  # Chaikin's corner cutting
            cuts = np.stack([3 * points[:-1] + points[1:], points[:-1] + 3 * points[1:]], axis=1) / 4
            points = np.concatenate([points[:1], cuts.reshape(-1, 2), points[-1:]])
        strokes.append(points)
    return strokes


def _vary(strokes: list[NDArray], count: int, rng: np.random.Generator) -> list[NDArray[np.int32]]:
    """Bend, slant, scale and shift the glyph `count` times. One smooth warp keeps its strokes joined."""
    # The warp is four sine waves, then an affine map, then a shift. The spreads only set how untidy it is.
    waves = rng.normal(0, 1.6, (count, 2, 4))
    phases = rng.uniform(0, 2 * np.pi, (count, 1, 4))
    bends = rng.normal(0, 0.07, (count, 4, 2))
    linear = np.eye(2) + rng.normal(0, [[0.11, 0.08], [0.2, 0.05]], (count, 2, 2))
    centres = SIDE / 2 + rng.normal(0, 0.6, (count, 1, 2))
    varied = []
    for points in strokes:
        pixels = (points + np.sin(points @ waves + phases) @ bends) @ linear * _HALF_SIZE_PX + centres
        varied.append(np.rint(pixels * _OVERSAMPLING * 2**_FRACTION_BITS).astype(np.int32))
    return varied
