"""`hil train d2nn`: masks for ideal optics, and the files that hold them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from hil.benchfile import BenchFile
from hil.benchfile.scenarios.classify import ClassifyOptions
from hil.calibrate.d2nn.design import chain, check_training_size, geometry, untrained
from hil.calibrate.d2nn.rig import Mount
from hil.procedures.baselines import against_baselines
from hil.procedures.d2nn.exhibits import curves, masks, scores
from hil.results.outcome import Exhibit, Outcome
from hil.results.result import Result
from hil.runs.running import claim_folder, save
from hil.scenarios.classify import classify
from hil_devices.codecs import TAU
from hil_devices.contracts import Region
from hil_devices.errors import HilError, InputError
from hil_models.d2nn.learning import Hardening, learn
from hil_models.d2nn.network import Network
from hil_models.datasets import load_images
from hil_models.datasets.copies import Fingerprints, fingerprints, originals, unseen
from hil_models.learning.baselines import accuracy_baseline
from hil_models.learning.training import Checkpoint, History, Recipe
from hil_models.learning.weights import Weights, draft_of, load_weights, save_weights

Labelled = tuple[NDArray[np.uint8], NDArray[np.int64]]
Progress = Callable[[str, int, int], None]

MAX_CLASSES = 64
VALIDATION_IMAGES = 2000

_MASKS, _CHECKPOINT = "masks.safetensors", "checkpoint.safetensors"
_FINISHED = (_MASKS, "result.json", "report.html")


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
    # Files are often sorted by class.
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


def train_d2nn(
    file: BenchFile,
    options: ClassifyOptions,
    folder: Path,
    compute: str = "cpu",
    progress: Progress | None = None,
) -> Result:
    """Train into `folder`, going on from wherever an earlier call was stopped. No device is opened."""
    if all((folder / name).exists() for name in _FINISHED):
        raise InputError(f"{folder} holds finished masks, which are never overwritten: choose another folder")
    training, (images, labels), classes, source = load_examples(options)
    network = untrained(file, options, classes)
    check_training_size(network, options, len(training[1]))
    before = network.predict(images)
    if options.masks:
        network = load_masks(options.masks, network)
    checkpoint = Checkpoint(folder / _CHECKPOINT, geometry(network) | vars(hardening(options)))
    if not checkpoint.path.exists():
        if folder.is_dir():
            draft_of(checkpoint.path).unlink(missing_ok=True)  # from a kill during the first save
        claim_folder(folder)
    try:
        history = train_masks(network, options, training, compute, progress, checkpoint)
        _keep_masks(folder / _MASKS, network, trained_on(options, training[0]))
        outcome = _scored(file, network, history, (images, labels), before)
        outcome.notes.insert(0, f"Simulated on ideal optics, with {source}")
        limits = {name: limit for name, limit in classify.limits_for(file).items() if name in outcome.metrics}
        result = Result("train d2nn", file.name, "sim", 0, outcome, limits, 0, "", 0.0, folder=folder)
        _save_whole(result, folder)
    except OSError as error:
        raise HilError(f"cannot write in {folder}: {error.strerror}. Run the same command to go on") from None
    return result


def _keep_masks(path: Path, network: Network, seen: Fingerprints) -> None:
    """Masks that a stopped call left are the checkpoint's own, and stay as they are."""
    if not path.exists():
        save_masks(path, network, seen)
    pairs = zip(load_masks(path, network).phases, network.phases, strict=True)
    if not all(torch.equal(stored, (phase % TAU).cpu()) for stored, phase in pairs):
        raise InputError(f"{path} holds other masks than its checkpoint's, and is never overwritten")


def _save_whole(result: Result, folder: Path) -> None:
    """Each file appears whole, and those that mark the job as finished come last."""
    drafts = folder / "unfinished"
    drafts.mkdir(exist_ok=True)
    save(result, drafts)
    for draft in sorted(drafts.iterdir(), key=lambda draft: draft.name in _FINISHED):
        draft.replace(folder / draft.name)
    drafts.rmdir()


def _scored(file: BenchFile, network: Network, history: History, test: Labelled, before: NDArray) -> Outcome:
    """`before` is what the untrained masks made of the test images."""
    shapes = {name: file.devices[name].spec.shape for name in chain(file)[1:-1]}  # type: ignore[union-attr]
    mounts = [
        Mount(name, Region.centred(network.optics.layers[0].shape, shape), shape)
        for name, shape in shapes.items()
    ]
    (images, labels), readout = test, network.readout
    energies = network.energies(images)
    judged, verdicts = against_baselines(
        {"accuracy": accuracy_baseline(readout.predict(energies), before, labels)}
    )
    metrics = {
        "accuracy": readout.accuracy(energies, labels),
        "validation_accuracy": history.score[-1],
        "efficiency": float(energies.sum(1).mean()),
    }
    exhibits: list[Exhibit] = [*curves(history), masks(network), *scores(readout, energies, labels)]
    return Outcome(metrics | judged, exhibits, notes=verdicts, files={**panel_pictures(network, mounts)})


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
