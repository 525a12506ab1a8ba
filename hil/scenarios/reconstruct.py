"""`reconstruct`: send images through the fibre, and recover them from the speckle's intensity."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from devices.errors import InputError
from devices.settings import Count, File
from hil.bench import Bench
from hil.fibre.imaging import ImageSender
from hil.fibre.learning import NetworkOptions, greys_of, read_model, training_report, weights_file
from hil.fibre.link import FibreLink
from hil.fibre.measure import current_matrix
from hil.fibre.targets import IMAGE_SPAN
from hil.outcome import Exhibit, Images, Outcome
from hil.scenarios import Limit, scenario
from models.datasets import load_images
from models.imaging import pictures
from models.imaging.channel import IMAGE_SIDE, Task
from models.imaging.networks import PAPER_BLOCKS, Method
from models.imaging.reconstructors import Reconstructor
from models.metrics import pearson
from models.training import seeded

_FITTING_IMAGES = 64
_SHOWN = 4


class ReconstructOptions(NetworkOptions):
    data: File | None = None
    """Images to train and test on. By default, built-in synthetic characters."""
    transfer: tuple[File, ...] = ()
    """More sets to test on, which are never trained on."""
    count: Annotated[Count, Field(le=20_000)] = 1000
    """Test images from each set, drawn at random if there are more."""
    task: Task = "amplitude"
    """Whether an image's greys are the field's amplitude, or its phase from 0 to π."""
    method: Method = "refined"
    """`refined` is the `dense` answer, improved through the measured matrix."""
    pairs: Literal["matrix", "camera"] = "matrix"
    """Compute the training speckle through the measured matrix, or show every training image."""
    training: Literal["data", "plane-waves"] = "data"
    """Train on plane waves in place of `data`, as the paper did to show a set that does not transfer."""
    side: Annotated[Count, Field(ge=4, le=128)] = IMAGE_SIDE
    """The size at which a VGG or ResNet sees the speckle and draws its answer."""


@scenario(
    ReconstructOptions,
    correlation=Limit(min=0.99),
    worst_correlation=None,
    gain_over_mean_image=None,
    transfer_correlation=None,
    drawings_correlation=None,
    animation_correlation=None,
)
def reconstruct(bench: Bench, options: ReconstructOptions) -> Outcome:
    test = load_images(options.data, "test", side=IMAGE_SIDE)
    others = [load_images(path, "all", side=IMAGE_SIDE) for path in options.transfer]
    tests = {"": _chosen(bench, test.images, options.count, test.source)}
    for number, other in enumerate(others, 1):
        tests[f"transfer_{number}_"] = _chosen(bench, other.images, options.count, other.source)
    tests |= {"drawings_": pictures.drawings(), "animation_": pictures.animation()}
    outcome = Outcome({})
    outcome.notes.append(f"Tested on {len(tests[''])} images from {test.source}, as {options.task}.")
    outcome.notes.extend(
        f"Transfer set {number} is {other.source}." for number, other in enumerate(others, 1)
    )

    if options.weights:
        link, model = read_model(bench, options.weights, Reconstructor, task=options.task)
        sender = ImageSender(link, options.task, model.core.cpu())
    else:
        sender, model = _train(bench, options, outcome)
        outcome.files.update(weights_file(sender.link, model, task=options.task))

    scores, exhibits = {}, []
    for prefix, images in tests.items():
        amplitudes = sender.amplitudes(images, "Sending images")
        answers = model.reconstruct(amplitudes).numpy()
        scores[f"{prefix}correlation"] = each = pearson(answers, images)
        speckles = model.speckle(amplitudes[:_SHOWN].square()).numpy()
        exhibits.append(_side_by_side(prefix, images, speckles, answers, each))
        if not prefix:
            outcome.arrays.update(images=images, reconstructions=answers, correlations=each)
    metrics = {name: each.mean() for name, each in scores.items()}
    metrics["worst_correlation"] = scores["correlation"].min()
    baseline = np.broadcast_to(model.mean_image.cpu().numpy(), tests[""].shape)
    metrics["gain_over_mean_image"] = metrics["correlation"] - pearson(baseline, tests[""]).mean()
    if others:
        metrics["transfer_correlation"] = min(metrics[name] for name in scores if name.startswith("transfer"))
    return replace(outcome, metrics=metrics | outcome.metrics, exhibits=exhibits + outcome.exhibits)


def _chosen(bench: Bench, images: NDArray[np.uint8], count: int, source: str) -> NDArray[np.uint8]:
    chosen = images[np.sort(bench.rng("test images").permutation(len(images))[:count])]
    if not np.ptp(chosen, axis=(1, 2)).all():
        raise InputError(f"{source} holds an image of one grey, whose correlation is undefined")
    return chosen


def _train(bench: Bench, options: ReconstructOptions, outcome: Outcome) -> tuple[ImageSender, Reconstructor]:
    """Adds its metrics, curves and notes to `outcome`."""
    source = load_images(options.data, "train", side=IMAGE_SIDE) if options.training == "data" else None
    if options.task == "amplitude":
        FibreLink(bench).prepare_encoding()
    needs_matrix = options.pairs == "matrix" or options.method == "refined"
    link, tm = current_matrix(bench, "intensity") if needs_matrix else (FibreLink(bench), None)
    if source:
        shuffled = bench.rng("training images").permutation(source.images)
        images = pictures.varied(shuffled, options.train_count, bench.seed)
        origin = f"{min(len(shuffled), len(images))} images of {source.source}"
    else:
        images = pictures.plane_waves(options.train_count, IMAGE_SPAN * link.inputs_across / 2, bench.seed)
        origin = "plane waves"
    sender, channel, greys = ImageSender(link, options.task), None, greys_of(images)
    if tm:
        channel, outcome.metrics["model_error"] = sender.channel(tm, images[:_FITTING_IMAGES])
        outcome.notes.append(f"The matrix was measured by {bench.kept['matrix method']}.")
    if channel and options.pairs == "matrix":
        amplitudes = channel.amplitudes(greys)
    else:
        amplitudes = sender.amplitudes(images, "Recording training pairs")

    design = options.design(options.method, options.side if options.method in PAPER_BLOCKS else IMAGE_SIDE)
    with seeded(bench.seed):
        model = Reconstructor(design, sender.core, channel)
    history = model.learn(
        amplitudes, greys, options.recipe(design, bench.seed, 1e-4, 64), **options.loop(bench)
    )
    metrics, curves = training_report(history, "correlation")
    outcome.metrics.update(metrics)
    outcome.exhibits.extend(curves)
    outcome.notes.append(f"Trained on {len(images)} pairs from the {options.pairs}, made from {origin}.")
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
