"""`project`: draw images on the fibre's output."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from devices.errors import InputError
from devices.settings import Count, File
from hil.bench import Bench
from hil.calibrate.exposure import auto_expose
from hil.fibre.learning import NetworkOptions, greys_of, read_model
from hil.fibre.measure import current_matrix
from hil.fibre.projecting import train_projector
from hil.fibre.targets import on_core
from hil.outcome import Images, Outcome
from hil.scenarios import Limit, scenario
from models.datasets import Split, load_images
from models.imaging.channel import IMAGE_SIDE
from models.imaging.projector import Projector
from models.metrics import pearson
from models.projection import closest_images, inverse_phases

_LIT = 0.05


class ProjectOptions(NetworkOptions):
    data: File | None = None
    """A picture, a folder of pictures, an IDX set or an NPZ. By default, built-in synthetic characters."""
    count: Annotated[Count, Field(le=5000)] = 100
    """Images to project, drawn at random if there are more."""
    method: Literal["optimised", "inverse", "network"] = "optimised"
    """Optimise the 8-bit phases, take the phase of the regularised inverse, or teach that to a network."""
    iterations: Annotated[Count, Field(le=10_000)] = 60
    """Steps of that optimisation."""
    network: Literal["dense", "vgg", "resnet"] = "dense"
    """That network. The paper's is the VGG."""
    train_data: File | None = None
    """The images that it learns from. By default, the training part of `data`."""


@scenario(
    ProjectOptions,
    correlation=Limit(min=0.98),
    worst_correlation=None,
    efficiency=None,
    correlation_with_inverse=None,
)
def project(bench: Bench, options: ProjectOptions) -> Outcome:
    by_network = options.method == "network"
    trains = by_network and not options.weights
    split: Split = "test" if trains and not options.train_data else "all"
    source = load_images(options.data, split, side=IMAGE_SIDE if by_network else None)
    chosen = bench.rng("targets").permutation(len(source.images))[: options.count]
    images = source.images[np.sort(chosen)]
    if not images.any(axis=(1, 2)).all():
        raise InputError(f"{source.source} holds an all-black image, which cannot be projected")
    if options.weights and not by_network:
        raise InputError('scenarios.project.weights are only used with method = "network"')
    training = load_images(options.train_data or options.data, "train", side=IMAGE_SIDE) if trains else None
    model = read_model(bench, options.weights, Projector)[1] if options.weights else None

    link, tm = current_matrix(bench)
    targets, learnt = on_core(link, images), Outcome({})
    if training:
        model, learnt = train_projector(link, tm, options.network, training.images, options)
    if model:
        phases = model.phases(greys_of(images))
    elif options.method == "inverse":
        phases = inverse_phases(tm, targets[:, link.outputs])
    else:
        wanted = targets[:, link.outputs]
        phases = closest_images(tm, wanted, link.panel.table, options.iterations, bench.compute)
    with bench.keeping_view():
        brightest = tm.intensity(np.exp(1j * phases)).max(axis=1).argmax()
        auto_expose(bench, [link.pattern(phases[brightest])], fill=0.6)
        frames = link.frames(phases, label="Projecting")
        if model:  # the paper's score: against the camera's image of the phases that the network imitates
            ideal = link.frames(inverse_phases(tm, targets[:, link.outputs]), saturated=0.01)
            learnt.metrics["correlation_with_inverse"] = pearson(
                frames[:, link.core], ideal[:, link.core]
            ).mean()
    scores = pearson(frames[:, link.core], targets[:, link.core])
    efficiency = (frames * (targets > _LIT)).sum(axis=(1, 2)) / frames.sum(axis=(1, 2))
    pairs = [
        (("target", target), (f"camera, {score:.3f}", frame))
        for target, frame, score in zip(targets[:6], frames, scores, strict=False)
    ]
    return Outcome(
        {"correlation": scores.mean(), "worst_correlation": scores.min(), "efficiency": efficiency.mean()}
        | learnt.metrics,
        [Images("Target beside projection", [image for pair in pairs for image in pair]), *learnt.exhibits],
        {"phases_rad": phases, "correlations": scores},
        [f"{len(images)} images from {source.source}."],
        learnt.files,
    )
