"""`project`: draw images on the fibre's output."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from devices.errors import InputError
from devices.settings import Count, File, Settings
from hil.bench import Bench
from hil.calibrate.exposure import auto_expose
from hil.fibre.measure import current_matrix
from hil.fibre.targets import on_core
from hil.outcome import Images, Outcome
from hil.scenarios import Limit, scenario
from models.datasets import load_images
from models.metrics import pearson
from models.projection import closest_images, inverse_phases

_LIT = 0.05


class ProjectOptions(Settings):
    data: File | None = None
    """A picture, a folder of pictures, an IDX set or an NPZ. By default, built-in synthetic characters."""
    count: Annotated[Count, Field(le=5000)] = 100
    """Images to project, drawn at random if there are more."""
    method: Literal["optimised", "inverse"] = "optimised"
    """Optimise the 8-bit phases, or take the phase of the regularised inverse."""
    iterations: Annotated[Count, Field(le=10_000)] = 60
    """Steps of that optimisation."""


@scenario(ProjectOptions, correlation=Limit(min=0.98), efficiency=None)
def project(bench: Bench, options: ProjectOptions) -> Outcome:
    source = load_images(options.data, "all")
    chosen = bench.rng("targets").permutation(len(source.images))[: options.count]
    images = source.images[np.sort(chosen)]
    if not images.any(axis=(1, 2)).all():
        raise InputError(f"{source.source} holds an all-black image, which cannot be projected")
    link, tm = current_matrix(bench)
    targets = on_core(link, images)
    if options.method == "inverse":
        phases = inverse_phases(tm, targets[:, link.outputs])
    else:
        table = bench.gamma[bench.slm.name]
        phases = closest_images(tm, targets[:, link.outputs], table, options.iterations, bench.compute)
    with bench.keeping_view():
        brightest = tm.intensity(np.exp(1j * phases)).max(axis=1).argmax()
        auto_expose(bench, [link.pattern(phases[brightest])], fill=0.6)
        frames = link.frames(phases, label="Projecting")
    scores = pearson(frames[:, link.core], targets[:, link.core])
    efficiency = (frames * (targets > _LIT)).sum(axis=(1, 2)) / frames.sum(axis=(1, 2))
    pairs = [
        (("target", target), (f"camera, {score:.3f}", frame))
        for target, frame, score in zip(targets[:6], frames, scores, strict=False)
    ]
    return Outcome(
        {"correlation": scores.mean(), "worst_correlation": scores.min(), "efficiency": efficiency.mean()},
        [Images("Target beside projection", [image for pair in pairs for image in pair])],
        {"phases_rad": phases, "correlations": scores},
        [f"{len(images)} images from {source.source}."],
    )
