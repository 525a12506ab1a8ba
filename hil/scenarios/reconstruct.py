"""`reconstruct`: send images through the medium, and recover them from the speckle's intensity."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.benchfile.scenarios.link import ReconstructOptions
from hil.procedures.baselines import against_baselines
from hil.procedures.link.imaging import ImageSender
from hil.procedures.link.learning import (
    Examples,
    choose_images,
    design_of,
    greys_of,
    loop_arguments,
    planned_sizes,
    read_model,
    recipe_of,
    training_report,
    weights_file,
)
from hil.procedures.link.link import calibrated_link
from hil.procedures.link.measure import current_matrix, matrix_fact
from hil.procedures.link.targets import IMAGE_SPAN
from hil.results.outcome import Exhibit, Images, Outcome
from hil_models.datasets import load_images
from hil_models.datasets.copies import fingerprints, originals
from hil_models.imaging import synthetic
from hil_models.imaging.choices import IMAGE_SIDE
from hil_models.imaging.networks import PAPER_BLOCKS, Design, memory_needs
from hil_models.imaging.reconstructors import Reconstructor
from hil_models.learning.baselines import correlation_baseline
from hil_models.learning.memory import FLOAT_BYTES, check_memory
from hil_models.learning.training import Recipe, seeded
from hil_models.metrics import pearson

_FITTING_IMAGES = 64
_SHOWN = 4
_COPIES = 3  # of the speckle, while it is gathered, centred and split


def reconstruct(bench: Bench, options: ReconstructOptions) -> Outcome:
    sources = {"": load_images(options.data, "test", side=IMAGE_SIDE)}
    for number, path in enumerate(options.transfer, 1):
        sources[f"transfer_{number}_"] = load_images(path, "all", side=IMAGE_SIDE)
    check_memory("reconstruct", _needs(bench, options))
    if options.weights:
        stored = read_model(bench, options.weights, Reconstructor, options.data, task=options.task)
        trained_on = stored.trained_on
    else:
        examples = _examples(bench, options)
        trained_on = fingerprints(examples.images)
    tests = {
        prefix: choose_images(bench, source, options.count, "test images", trained_on)
        for prefix, source in sources.items()
    }
    tests |= {"drawings_": synthetic.drawings(), "animation_": synthetic.animation()}
    test, *others = sources.values()
    outcome = Outcome({})
    outcome.notes.append(f"Tested on {len(tests[''])} images from {test.source}, as {options.task}.")
    outcome.notes.extend(
        f"Transfer set {number} is {other.source}." for number, other in enumerate(others, 1)
    )

    if options.weights:
        model = stored.model
        sender = ImageSender(stored.link(bench), options.task, model.core.cpu())
    else:
        sender, model = _train(bench, options, examples, outcome)
        outcome.files.update(weights_file(sender.link, model, examples, task=options.task))

    scores, baselines, exhibits, mean_image = {}, {}, [], model.mean_image.cpu().numpy()
    for prefix, images in tests.items():
        amplitudes = sender.amplitudes(images, "Sending images")
        answers = model.reconstruct(amplitudes).numpy()
        scores[f"{prefix}correlation"] = each = pearson(answers, images)
        speckles = model.speckle(amplitudes[:_SHOWN].square()).numpy()
        exhibits.append(_side_by_side(prefix, images, speckles, answers, each))
        if prefix in sources:
            baselines[f"{prefix}correlation"] = correlation_baseline(each, images, mean_image)
        if not prefix:
            outcome.arrays.update(images=images, reconstructions=answers, correlations=each)
    metrics = {name: each.mean() for name, each in scores.items()}
    metrics["worst_correlation"] = scores["correlation"].min()
    mean_images = np.broadcast_to(mean_image, tests[""].shape)
    metrics["gain_over_mean_image"] = metrics["correlation"] - pearson(mean_images, tests[""]).mean()
    judged, verdicts = against_baselines(baselines)
    outcome.metrics.update(judged)
    outcome.notes.extend(verdicts)
    if others:
        metrics["transfer_correlation"] = min(metrics[name] for name in scores if name.startswith("transfer"))
    return replace(outcome, metrics=metrics | outcome.metrics, exhibits=exhibits + outcome.exhibits)


def _plan(bench: Bench, options: ReconstructOptions) -> tuple[Design, Recipe]:
    design = design_of(
        options, options.method, options.side if options.method in PAPER_BLOCKS else IMAGE_SIDE
    )
    return design, recipe_of(options, design, bench.seed, paper_rate=1e-4, paper_batch=64)


def _needs(bench: Bench, options: ReconstructOptions) -> dict[str, int]:
    (design, recipe), (_, samples, _) = _plan(bench, options), planned_sizes(bench)
    pair_bytes = _COPIES * FLOAT_BYTES * (samples + IMAGE_SIDE**2)
    needs = {f"the speckle of count = {options.count:,}": options.count * pair_bytes}
    if options.weights:
        return needs
    needs[f"the pairs of train_count = {options.train_count:,}"] = options.train_count * pair_bytes
    if options.method == "linear":
        needs[f'the equations of method = "linear" for {samples:,} outputs'] = (
            _COPIES * FLOAT_BYTES * samples**2
        )
    return needs | memory_needs(design, samples, outputs=1, batch=min(recipe.batch_size, options.train_count))


def _examples(bench: Bench, options: ReconstructOptions) -> Examples:
    if options.training == "data":
        return Examples.drawn(bench, load_images(options.data, "train", side=IMAGE_SIDE), options.train_count)
    inputs_across = min(calibrated_link(bench).port.across)
    waves = synthetic.plane_waves(options.train_count, IMAGE_SPAN * inputs_across / 2, bench.seed)
    return Examples(waves, originals(waves), "plane waves")


def _train(
    bench: Bench, options: ReconstructOptions, examples: Examples, outcome: Outcome
) -> tuple[ImageSender, Reconstructor]:
    """Adds its metrics, curves and notes to `outcome`."""
    if options.task == "amplitude" or calibrated_link(bench).port.encoding.kind == "binary":
        calibrated_link(bench).check_amplitude()
    needs_matrix = options.pairs == "matrix" or options.method == "refined"
    link, tm = current_matrix(bench, "intensity") if needs_matrix else (calibrated_link(bench), None)
    images = examples.images
    sender, channel, greys = ImageSender(link, options.task), None, greys_of(images)
    if tm:
        channel, outcome.metrics["model_error"] = sender.channel(tm, images[:_FITTING_IMAGES])
        outcome.notes.append(f"The matrix was measured by {matrix_fact(bench).method}.")
    if channel and options.pairs == "matrix":
        amplitudes = channel.amplitudes(greys)
    else:
        amplitudes = sender.amplitudes(images, "Recording training pairs")

    design, recipe = _plan(bench, options)
    with seeded(bench.seed):
        model = Reconstructor(design, sender.core, channel)
    history = model.learn(
        amplitudes, greys, recipe, origins=examples.origins, **loop_arguments(options, bench)
    )
    metrics, curves = training_report(history, "correlation")
    outcome.metrics.update(metrics)
    outcome.exhibits.extend(curves)
    outcome.notes.append(
        f"Trained on {len(images)} pairs from the {options.pairs}, made from {examples.description}."
    )
    return sender, model


def _side_by_side(
    prefix: str, images: NDArray, speckles: NDArray, answers: NDArray, scores: NDArray
) -> Exhibit:
    rows = [
        [("input", image), ("speckle", speckle), (f"reconstruction, {score:.3f}", answer)]
        for image, speckle, answer, score in zip(images, speckles, answers, scores, strict=False)
    ]
    title = prefix.replace("_", " ").strip().capitalize() or "Test images"
    return Images(title, [picture for row in rows for picture in row], columns=6)
