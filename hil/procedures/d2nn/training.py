"""Training masks, and the files that hold them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from hil.benchfile.scenarios.classify import ClassifyOptions
from hil.calibrate.d2nn.design import geometry
from hil.calibrate.d2nn.rig import Mount
from hil_devices.codecs import TAU
from hil_devices.errors import InputError
from hil_models.d2nn.learning import Hardening, learn
from hil_models.d2nn.network import Network
from hil_models.datasets import load_images
from hil_models.datasets.copies import Fingerprints, fingerprints, originals, unseen
from hil_models.learning.training import Checkpoint, History, Recipe
from hil_models.learning.weights import Weights, load_weights, save_weights

Labelled = tuple[NDArray[np.uint8], NDArray[np.int64]]
Progress = Callable[[str, int, int], None]

MAX_CLASSES = 64
VALIDATION_IMAGES = 2000


def load_examples(options: ClassifyOptions) -> tuple[Labelled, Labelled, int, str]:
    """The training and the test examples, the number of classes, and sentences on where they came from.

    No test image is a copy of a training image, or of one that the stored `masks` were trained on.
    """
    sets = [
        load_images(options.data, split, digits_only=True, side=options.image_side)
        for split in ("train", "test")
    ]
    training, test = sets
    if training.labels is None or test.labels is None:
        raise InputError(
            f"{training.source} has no labels: add label files, or give each class its own folder"
        )
    classes = np.unique(training.labels)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"{training.source} has {len(classes)} classes; from 2 to {MAX_CLASSES} are allowed")
    if unknown := np.setdiff1d(test.labels, classes).tolist():
        raise InputError(f"{test.source}: the test images have labels that no training image has: {unknown}")
    # Shuffle before taking the first few, because files are often sorted by class.
    to_train, to_test = (np.random.default_rng(0).permutation(len(each)) for each in sets)
    to_train = to_train[: options.train_images]
    fit, left_out = unseen(test.images, trained_on(options, training.images[to_train]), test.source)
    to_test = to_test[fit[to_test]][: options.test_images]
    return (
        (training.images[to_train], np.searchsorted(classes, training.labels[to_train])),
        (test.images[to_test], np.searchsorted(classes, test.labels[to_test])),
        len(classes),
        " ".join([f"{len(to_test):,} test images from {test.source}.", *left_out]),
    )


def trained_on(options: ClassifyOptions, images: NDArray[np.uint8]) -> Fingerprints:
    """All that the masks will have seen: this run's training `images`, and those of any stored masks."""
    prints = fingerprints(images)
    if options.masks and (earlier := load_weights(options.masks, "d2nn").trained_on) is not None:
        prints = np.unique(np.concatenate([earlier, prints]), axis=0)
    return prints


def hardening(options: ClassifyOptions) -> Hardening:
    return Hardening(options.misalignment_px, options.noise, options.shifted_share, options.brightness)


def recipe(options: ClassifyOptions) -> Recipe:
    return Recipe(
        options.epochs,
        options.batch_size,
        options.learning_rate,
        validation=VALIDATION_IMAGES,
        mixed_precision=options.mixed_precision,
    )


def train_masks(
    network: Network,
    options: ClassifyOptions,
    training: Labelled,
    compute: str = "cpu",
    progress: Progress | None = None,
    checkpoint: Checkpoint | None = None,
) -> History:
    plan = recipe(options)
    report = partial(progress, "training") if progress else None
    return learn(
        network,
        *training,
        plan,
        hardening(options),
        origins=originals(training[0]),
        device=compute,
        checkpoint=checkpoint,
        progress=report,
    )


def save_masks(path: Path, network: Network, trained_on: Fingerprints) -> None:
    tensors = {f"phase_rad.{layer}": phase % TAU for layer, phase in enumerate(network.phases)}
    details = {"sharpness": math.exp(network.log_sharpness.item())}
    save_weights(path, Weights("d2nn", tensors, geometry(network), details, trained_on))


def load_masks(path: Path, like: Network) -> Network:
    """The masks in `path`, if they were trained for the geometry of `like`."""
    weights = load_weights(path, "d2nn", geometry(like))
    phases = [weights.tensors.get(f"phase_rad.{layer}", torch.empty(0)) for layer in range(len(like.phases))]
    if [phase.shape for phase in phases] != [phase.shape for phase in like.phases]:
        raise InputError(f"{path} does not hold a whole mask for each of the {len(phases)} SLMs")
    return Network(like.optics, like.encoding, like.readout, phases, weights.details["sharpness"])


def panel_pictures(network: Network, slms: Sequence[Mount]) -> dict[str, bytes]:
    """For each SLM, a PNG of its whole panel whose greys are the codes."""
    pairs = zip(slms, network.codes(), strict=True)
    return {f"{slm.name}.png": cv2.imencode(".png", slm.whole(codes))[1].tobytes() for slm, codes in pairs}
