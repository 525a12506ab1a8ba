"""Whether a learned score beats the answers that need no learning, by more than luck would."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, ndtr

from hil_models.metrics import pearson

LEAST_SCATTER = 0.1
"""The least standard deviation assumed between images' scores, or a few that agree would seem certain."""


@dataclass(frozen=True)
class Baseline:
    name: str
    score: float
    p_value: float
    """The chance that a model no better than this baseline would score as well as ours did."""


def accuracy_baseline(predicted: NDArray, untrained: NDArray, labels: NDArray) -> Baseline:
    """The better of naming the commonest class and of the `untrained` model's predictions.

    The p-value is that of a one-sided binomial test.
    """
    scores = {
        "always naming the commonest class": np.bincount(labels).max() / len(labels),
        "the untrained network": np.mean(untrained == labels),
    }
    name = max(scores, key=scores.__getitem__)
    right = int(np.sum(predicted == labels))
    return Baseline(name, float(scores[name]), float(bdtrc(right - 1, len(labels), scores[name])))


def correlation_baseline(scores: NDArray, images: NDArray, mean_image: NDArray | None = None) -> Baseline:
    """The best answer that ignores the image, against the `scores` that a model got on `images`.

    That is the training set's `mean_image`, or the mean of the other test images if they are more alike.

    The p-value is that of a one-sided z-test on the paired differences.
    """
    answers = {"the mean of the other test images": images.sum(0, dtype=np.float64) - images}
    if mean_image is not None:
        answers["the mean training image"] = np.broadcast_to(mean_image, images.shape)
    rivals = {name: pearson(answer, images) for name, answer in answers.items()}
    name = max(rivals, key=lambda name: rivals[name].mean())
    gains = scores - rivals[name]
    error = max(gains.std(), LEAST_SCATTER) / math.sqrt(len(gains))
    return Baseline(name, float(rivals[name].mean()), float(ndtr(-gains.mean() / error)))
