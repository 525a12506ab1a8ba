"""Scores that mean the same on every target."""

import numpy as np
from numpy.typing import NDArray


def pearson(first: NDArray, second: NDArray) -> NDArray[np.float64]:
    """The correlation of each pair of images [image, ...]. A blank image correlates 0 with anything."""
    a, b = (images.reshape(len(images), -1).astype(np.float64) for images in (first, second))
    a -= a.mean(axis=1, keepdims=True)
    b -= b.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return np.einsum("ij,ij->i", a, b) / np.where(norms > 0, norms, np.inf)


def complex_correlation(first: NDArray, second: NDArray) -> float:
    """|⟨a, b⟩| / (‖a‖ ‖b‖): 1 if they differ only by one complex factor."""
    a, b = first.astype(np.complex128), second.astype(np.complex128)
    return float(abs(np.vdot(a, b)) / (np.linalg.norm(a) * np.linalg.norm(b)))
