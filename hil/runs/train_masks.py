"""`hil train d2nn`: masks for ideal optics, in a folder that a stopped run can go on from."""

from pathlib import Path

import torch
from numpy.typing import NDArray

from hil.benchfile import BenchFile
from hil.benchfile.scenarios.classify import ClassifyOptions
from hil.benchfile.scenarios.shipped import SHIPPED
from hil.calibrate.d2nn.design import chain, check_training_size, geometry, untrained
from hil.calibrate.d2nn.rig import Mount
from hil.procedures.baselines import against_baselines
from hil.procedures.d2nn.exhibits import curves, masks, scores
from hil.procedures.d2nn.training import (
    Labelled,
    Progress,
    hardening,
    load_examples,
    load_masks,
    panel_pictures,
    save_masks,
    train_masks,
    trained_on,
)
from hil.results.outcome import Exhibit, Outcome
from hil.results.result import Result
from hil.runs.folders import claim_folder, save
from hil_devices.codecs import TAU
from hil_devices.contracts import Region
from hil_devices.errors import HilError, InputError
from hil_models.d2nn.network import Network
from hil_models.datasets.copies import Fingerprints
from hil_models.learning.baselines import accuracy_baseline
from hil_models.learning.training import Checkpoint, History
from hil_models.learning.weights import draft_of

_MASKS, _CHECKPOINT = "masks.safetensors", "checkpoint.safetensors"
_FINISHED = (_MASKS, "result.json", "report.html")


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
        limits = {
            name: limit
            for name, limit in SHIPPED["classify"].limits_for(file).items()
            if name in outcome.metrics
        }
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
    shapes = {name: file.devices[name].spec.shape for name in chain(file)[1:-1]}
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
