"""`hil train d2nn`: masks for ideal optics, and the files that hold them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from devices.codecs import TAU
from devices.contracts import Region
from devices.errors import InputError
from hil.benchfile import BenchFile
from hil.d2nn.design import chain, geometry, untrained
from hil.d2nn.exhibits import curves, masks, scores
from hil.d2nn.options import ClassifyOptions
from hil.d2nn.rig import Mount
from hil.outcome import Exhibit, Outcome
from models.d2nn.learning import Hardening, learn
from models.d2nn.network import Network
from models.datasets import load_images
from models.training import Checkpoint, History, Recipe
from models.weights import Weights, load_weights, save_weights

Labelled = tuple[NDArray[np.uint8], NDArray[np.int64]]
Progress = Callable[[str, int, int], None]

MAX_CLASSES = 64
VALIDATION_IMAGES = 2000


def load_examples(options: ClassifyOptions) -> tuple[Labelled, Labelled, int, str]:
    """The training and the test examples, the number of classes, and a sentence on where they came from."""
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
    if unseen := np.setdiff1d(test.labels, classes).tolist():
        raise InputError(f"{test.source}: the test images have labels that no training image has: {unseen}")
    chosen = []
    for images, labels, count in (
        (training.images, training.labels, options.train_images),
        (test.images, test.labels, options.test_images),
    ):
        order = np.random.default_rng(0).permutation(len(labels))[:count]  # files are often sorted by class
        chosen.append((images[order], np.searchsorted(classes, labels[order])))
    return chosen[0], chosen[1], len(classes), f"{len(chosen[1][1]):,} test images from {test.source}."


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
        network, *training, plan, hardening(options), device=compute, checkpoint=checkpoint, progress=report
    )


def train_d2nn(
    file: BenchFile,
    options: ClassifyOptions,
    folder: Path,
    compute: str = "cpu",
    progress: Progress | None = None,
) -> Outcome:
    """Train into `folder`, going on from its checkpoint if it has one. No device is opened."""
    if (folder / "masks.safetensors").exists():
        raise InputError(f"{folder} holds finished masks, which are never overwritten: choose another folder")
    training, test, classes, source = load_examples(options)
    network = untrained(file, options, classes)
    if options.masks:
        network = load_masks(options.masks, network)
    checkpoint = Checkpoint(folder / "checkpoint.safetensors", geometry(network) | vars(hardening(options)))
    history = train_masks(network, options, training, compute, progress, checkpoint)
    save_masks(folder / "masks.safetensors", network)
    shapes = {name: file.devices[name].spec.shape for name in chain(file)[1:-1]}  # type: ignore[union-attr]
    mounts = [
        Mount(name, Region.centred(network.optics.layers[0].shape, shape), shape)
        for name, shape in shapes.items()
    ]
    for name, picture in panel_pictures(network, mounts).items():
        (folder / name).write_bytes(picture)

    energies = network.energies(test[0])
    metrics = {
        "accuracy": network.readout.accuracy(energies, test[1]),
        "validation_accuracy": history.score[-1],
        "efficiency": float(energies.sum(1).mean()),
    }
    exhibits: list[Exhibit] = [*curves(history), masks(network), *scores(network.readout, energies, test[1])]
    return Outcome(metrics, exhibits, notes=[f"Simulated on ideal optics, with {source}"])


def save_masks(path: Path, network: Network) -> None:
    tensors = {f"phase_rad.{layer}": phase % TAU for layer, phase in enumerate(network.phases)}
    details = {"sharpness": math.exp(network.log_sharpness.item())}
    save_weights(path, Weights("d2nn", tensors, geometry(network), details))


def load_masks(path: Path, like: Network) -> Network:
    """The masks in `path`, if they were trained for the geometry of `like`."""
    weights = load_weights(path, "d2nn", geometry(like))
    phases = [weights.tensors[f"phase_rad.{layer}"] for layer in range(len(like.phases))]
    return Network(like.optics, like.encoding, like.readout, phases, weights.details["sharpness"])


def panel_pictures(network: Network, slms: Sequence[Mount]) -> dict[str, bytes]:
    """For each SLM, a PNG of its whole panel whose greys are the codes."""
    pairs = zip(slms, network.codes(), strict=True)
    return {f"{slm.name}.png": cv2.imencode(".png", slm.whole(codes))[1].tobytes() for slm, codes in pairs}
