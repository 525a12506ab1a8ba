"""Tells copies of an image from new images, so that no score is taken on what a model has already seen."""

import hashlib

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from hil_devices.errors import InputError

Fingerprints = NDArray[np.float16]

LENGTH = 32  # numbers in a fingerprint
NO_IMAGES: Fingerprints = np.zeros((0, LENGTH), np.float16)
SAME = 0.07
"""The distance between the fingerprints of images that correlate 0.9975. No two in MNIST are as close."""

_SHARE_OF_SPREAD = 0.12  # the built-in digits come no closer than this
_ROUNDING = 0.005  # what rounding to whole greys does to a bright image's fingerprint
_BLOCK = 4096


def fingerprints(images: NDArray[np.uint8]) -> Fingerprints:
    """[image, LENGTH]: random projections, which a change of brightness or slight noise hardly moves."""
    pixels = images.reshape(len(images), -1)
    # Weight files hold fingerprints, so the signs come from a hash, which no new NumPy can change.
    bits = hashlib.shake_128(b"fingerprint").digest(pixels.shape[1] * LENGTH // 8)
    signs = np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(-1, LENGTH) * np.float32(2) - 1
    blocks = (pixels[start : start + _BLOCK].astype(np.float32) for start in range(0, len(pixels), _BLOCK))
    projections = np.concatenate([(block - block.mean(1, keepdims=True)) @ signs for block in blocks])
    return (projections / np.linalg.norm(projections, axis=1, keepdims=True).clip(min=1)).astype(np.float16)


def _radius(prints: Fingerprints) -> float:
    """How close copies are in this set. A shared background draws all its fingerprints together."""
    spread = np.sqrt(prints.var(0, dtype=np.float64).sum())
    return float(np.clip(_SHARE_OF_SPREAD * spread, _ROUNDING, SAME))


def originals(images: NDArray[np.uint8]) -> NDArray[np.intp]:
    """For each image, the index of the first one that it is a copy of, or else its own."""
    prints = fingerprints(images)
    tree, first, radius = KDTree(prints), np.arange(len(images)), _radius(prints)
    unsettled = np.isfinite(tree.query(prints, k=2, distance_upper_bound=radius)[0][:, 1])
    for index in np.flatnonzero(unsettled):
        if unsettled[index]:
            copies = np.array(tree.query_ball_point(prints[index], radius))
            first[copies[unsettled[copies]]] = index
            unsettled[copies] = False
    return first


def unseen(
    images: NDArray[np.uint8], trained_on: Fingerprints, source: str
) -> tuple[NDArray[np.bool_], list[str]]:
    """Which images are fit to test on, and sentences that count the others.

    A repeat is left out too: it would pass for more evidence than it is.
    """
    prints = fingerprints(images)
    nearest, second = KDTree(trained_on).query(prints, k=2, distance_upper_bound=2 * SAME)[0].T
    # Noise can take a faint image's copy beyond the radius, but leaves it far nearer to it than to others.
    stands_out = nearest < np.minimum(SAME, second / 2)
    seen = stands_out | (nearest < _radius(np.concatenate([trained_on, prints])))
    if seen.all():
        raise InputError(
            f"{source}: every test image is a copy of one that is trained on, so a score would show only "
            "what the model remembers. Give test images that are new to it"
        )
    repeated = ~seen & (originals(images) != np.arange(len(images)))
    notes = [
        f"{left_out.sum():,} of the {len(images):,} test images in {source} were left out, as {reason}."
        for left_out, reason in ((seen, "they were trained on"), (repeated, "they repeat another"))
        if left_out.any()
    ]
    return ~(seen | repeated), notes
