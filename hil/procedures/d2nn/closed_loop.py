"""From ideal masks to a score on the bench: calibrate, adapt, fine-tune, place the regions, classify."""

from dataclasses import replace
from functools import partial

import numpy as np

from hil.bench.bench import Bench
from hil.benchfile.scenarios.classify import ClassifyOptions
from hil.calibrate.d2nn.calibrated import CalibratedOptics
from hil.calibrate.d2nn.design import check_frames_size, check_training_size, untrained
from hil.calibrate.d2nn.rig import Classifier, Rig
from hil.calibrate.d2nn.survey import DiffractiveSurvey
from hil.procedures.baselines import against_baselines
from hil.procedures.d2nn import exhibits
from hil.procedures.d2nn.training import (
    Labelled,
    hardening,
    load_examples,
    load_masks,
    panel_pictures,
    recipe,
    train_masks,
)
from hil.results.outcome import Exhibit, Outcome, Table
from hil_models.d2nn.budget import imperfect
from hil_models.d2nn.learning import Hardening, learn, tune_regions
from hil_models.d2nn.network import Network
from hil_models.learning.baselines import accuracy_baseline
from hil_models.learning.training import Recipe

_ADAPT_RATE, _FINE_TUNE_RATE = 0.25, 0.02
"""The learning rates of adapting and of fine-tuning, as shares of the first training's."""
_FINE_TUNE_BATCH = 200
_EXPOSURE_IMAGES = 1000
_EXAMPLES = 4


def classify_on_bench(bench: Bench, options: ClassifyOptions) -> Outcome:
    training, (images, labels), classes, source = load_examples(options)
    ideal = untrained(bench.file, options, classes)
    check_frames_size(ideal, options, len(training[1]))
    check_training_size(ideal, options, len(training[1]))
    before_training = ideal.predict(images)
    shown: list[Exhibit] = []
    if options.masks:
        ideal = load_masks(options.masks, ideal)
    else:
        shown += exhibits.curves(train_masks(ideal, options, training, bench.compute, bench.on_progress))
    metrics = {"ideal_accuracy": ideal.accuracy(images, labels)}
    notes = [source]
    samples = training[0][:_EXPOSURE_IMAGES]
    survey = DiffractiveSurvey(bench, options)

    if count := min(options.uncalibrated_images, len(labels)):
        rig = Rig.nominal(bench, ideal.optics)
        survey.ensure_waits()
        energies = Classifier.timed(rig, ideal, samples).energies(images[:count], "classifying, uncalibrated")
        metrics["uncalibrated_accuracy"] = ideal.readout.accuracy(energies, labels[:count])
        bench.sentinel.check()  # before calibration sets a sentinel of its own
        notes.append(f"uncalibrated_accuracy is over {count:,} of them.")

    found = survey.calibrated()
    network = _adapted(bench, options, ideal, found, training)
    classifier = Classifier.timed(found.rig, network, samples)
    _tune_on_bench(bench, options, network, classifier, training)
    energies = classifier.energies(images, "classifying")
    frames = np.concatenate(list(classifier.frames(images[:_EXAMPLES])))

    readout, predicted = network.readout, network.energies(images)
    accuracy = readout.accuracy(energies, labels)
    baseline = accuracy_baseline(readout.predict(energies), before_training, labels)
    judged, verdicts = against_baselines({"accuracy": baseline})
    notes += verdicts
    metrics = {
        "accuracy": accuracy,
        **metrics,
        "accuracy_loss": metrics["ideal_accuracy"] - accuracy,
        "model_accuracy": readout.accuracy(predicted, labels),
        "efficiency": float(predicted.sum(1).mean()),
        "fit_residual": found.residual,
        **judged,
    }
    notes.append(
        "efficiency is the share of the DMD's light that reaches the regions in the calibrated model, "
        "before splitters, filters and fill factors."
    )
    shown = [
        *exhibits.scores(readout, energies, labels),
        exhibits.outputs(readout, images[:_EXAMPLES], labels[:_EXAMPLES], frames),
        exhibits.masks(network),
        _budget(ideal, found, (images, labels), metrics),
        *found.exhibits(),
        *shown,
    ]
    arrays: dict[str, np.ndarray] = {
        "energies": energies,
        "labels": labels,
        "confusion": exhibits.confusion(readout, energies, labels),
        "region_corners": np.array(readout.corners),
    }
    files: dict[str, str | bytes] = {
        "calibration.json": survey.to_json(),
        **panel_pictures(network, found.rig.slms),
    }
    return Outcome(metrics, shown, arrays, notes, files)


def _adapted(
    bench: Bench, options: ClassifyOptions, ideal: Network, found: CalibratedOptics, training: Labelled
) -> Network:
    network = ideal.registered_to(found.optics)
    if options.adapt_epochs:
        plan = replace(
            recipe(options), epochs=options.adapt_epochs, learning_rate=_ADAPT_RATE * options.learning_rate
        )
        progress = partial(bench.on_progress, "adapting to the calibration")
        learn(network, *training, plan, hardening(options), device=bench.compute, progress=progress)
    return network


def _tune_on_bench(
    bench: Bench, options: ClassifyOptions, network: Network, classifier: Classifier, training: Labelled
) -> None:
    """Fine-tune the masks and place the regions, on training images only, so that the test stays fair."""
    images, labels = training
    if count := options.fine_tune_images:
        plan = Recipe(1, _FINE_TUNE_BATCH, _FINE_TUNE_RATE * options.learning_rate, validation=1)
        progress = partial(bench.on_progress, "fine-tuning on the bench")
        examples = images[: max(count, 5)], labels[: max(count, 5)]
        learn(
            network,
            *examples,
            plan,
            Hardening(),
            measure=classifier.energies,
            device=bench.compute,
            progress=progress,
        )
    if count := options.region_images:
        frames = np.concatenate(list(classifier.frames(images[-count:], "placing the regions")))
        network.readout = tune_regions(network.readout, frames, labels[-count:])


def _budget(ideal: Network, found: CalibratedOptics, test: Labelled, metrics: dict[str, float]) -> Table:
    """The accuracy that each imperfection costs. It uses the calibrated model, so it works on hardware."""
    best = metrics["ideal_accuracy"]
    costs = {
        f"uncalibrated: {name}": best - network.accuracy(*test)
        for name, network in imperfect(ideal, found.unregistered())
    }
    costs["calibrated: what adapting the masks leaves"] = best - metrics["model_accuracy"]
    costs["calibrated: noise, flicker and all that the model lacks"] = (
        metrics["model_accuracy"] - metrics["accuracy"]
    )
    return Table(
        "Error budget",
        ["cause", "points lost"],
        [[name, round(100 * cost, 2)] for name, cost in costs.items()],
    )
