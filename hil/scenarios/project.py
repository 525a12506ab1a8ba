"""`project`: draw images on the medium's output."""

import numpy as np

from hil.bench.bench import Bench
from hil.benchfile.footprint import is_far_field
from hil.benchfile.scenarios.link import ProjectOptions
from hil.calibrate.exposure import auto_expose
from hil.procedures.baselines import against_baselines
from hil.procedures.far_field.projecting import project_shapes
from hil.procedures.link.learning import Examples, choose_images, greys_of, planned_sizes, read_model
from hil.procedures.link.projecting import projector_needs, train_projector
from hil.procedures.link.stored import matrix_for
from hil.procedures.link.targets import on_core
from hil.results.outcome import Images, Outcome
from hil_devices.errors import InputError
from hil_models.datasets import Split, load_images
from hil_models.datasets.copies import fingerprints
from hil_models.imaging.choices import IMAGE_SIDE
from hil_models.imaging.projector import Projector
from hil_models.learning.baselines import correlation_baseline
from hil_models.learning.memory import check_memory
from hil_models.matrix.transmission import TransmissionMatrix
from hil_models.metrics import pearson
from hil_models.shaping.projection import closest_images, inverse_phases

_LIT = 0.05  # of white: light on a target's brighter pixels counts towards the efficiency
_INSIDE = 0.999  # of white: the pixels that a white picture fills, without its blurred edge
_BYTES_PER_PIXEL = 32  # a target, two frames, and the copies in double precision that score them
_FILL = 0.6  # of the camera's full scale, for the brightest projection


def project(bench: Bench, options: ProjectOptions) -> Outcome:
    if is_far_field(bench.file):
        return project_shapes(bench, options)
    by_network = options.method == "network"
    if options.weights and not by_network:
        raise InputError('scenarios.project.weights are only used with method = "network"')
    if options.weights and options.matrix:
        raise InputError(
            "scenarios.project: stored weights bring their own inputs, so they take no stored matrix"
        )
    trains = by_network and not options.weights
    split: Split = "test" if trains and not options.train_data else "all"
    source = load_images(options.data, split, side=IMAGE_SIDE if by_network else None)
    count, (_, _, pixels) = min(options.count, len(source)), planned_sizes(bench)
    needs = {f"the frames of count = {count:,}": count * pixels * _BYTES_PER_PIXEL}
    check_memory("project", needs | (projector_needs(bench, options.network, options) if trains else {}))

    stored = read_model(bench, options.weights, Projector, options.data) if options.weights else None
    model, examples, trained_on, mean_image = None, None, None, None
    if stored:
        model, trained_on, mean_image = stored.model, stored.trained_on, stored.mean_image
    if trains:
        training = load_images(options.train_data or options.data, "train", side=IMAGE_SIDE)
        examples = Examples.drawn(bench, training, options.train_count)
        trained_on, mean_image = fingerprints(examples.images), examples.mean_image
    images = choose_images(bench, source, count, "targets", trained_on)

    link, tm = matrix_for(bench, options.matrix, stored.link(bench) if stored else None)
    if stored and link.port.encoding.phase_falls != (own := stored.link(bench)).port.encoding.phase_falls:
        link, tm = (
            own,
            TransmissionMatrix.of_rows(tm.rows.conj(), tm.inputs, tm.outputs),
        )  # the sign it learnt
    targets, learnt = on_core(link.light, images), Outcome({})
    if examples:
        model, learnt = train_projector(link, tm, options.network, examples, options)
    if model:
        phases = model.phases(greys_of(images))
    elif options.method == "inverse":
        phases = inverse_phases(tm, targets[:, link.outputs])
    else:
        wanted = targets[:, link.outputs]
        response = link.encoder.response(link.port, bench.compute)
        phases = closest_images(tm, wanted, response, options.iterations, bench.compute)
    # Rahmani et al. score a network against the camera's image of the phases that it imitates.
    imitated = inverse_phases(tm, targets[:, link.outputs]) if model else phases[:0]
    shown = np.vstack([phases, imitated])
    with bench.keeping_view():
        brightest = tm.intensity(link.fields(shown)).max(axis=1).argmax()
        auto_expose(bench, [link.pattern(shown[brightest])], fill=_FILL)
        frames = link.frames(phases, label="Projecting")
        if model:
            ideal = link.frames(imitated)
            learnt.metrics["correlation_with_inverse"] = pearson(
                frames[:, link.core], ideal[:, link.core]
            ).mean()
    # The picture's edge stands out from the dark core around it, whatever the picture shows. So a score is
    # never more than the correlation inside that edge.
    plain = on_core(link.light, np.full_like(images[:1], 255))[0]
    inside = plain >= _INSIDE * plain.max()
    scores = np.minimum(*(pearson(frames[:, where], targets[:, where]) for where in (link.core, inside)))
    baselines = {}
    if model:
        mean_target = None if mean_image is None else on_core(link.light, mean_image[None])[0, inside]
        baselines["correlation"] = correlation_baseline(scores, targets[:, inside], mean_target)
    judged, verdicts = against_baselines(baselines)
    efficiency = (frames * (targets > _LIT)).sum(axis=(1, 2)) / frames.sum(axis=(1, 2))
    pairs = [
        (("target", target), (f"camera, {score:.3f}", frame))
        for target, frame, score in zip(targets[:6], frames, scores, strict=False)
    ]
    return Outcome(
        {"correlation": scores.mean(), "worst_correlation": scores.min(), "efficiency": efficiency.mean()}
        | learnt.metrics
        | judged,
        [Images("Target beside projection", [image for pair in pairs for image in pair]), *learnt.exhibits],
        {"phases_rad": phases, "correlations": scores},
        [f"{len(images)} images from {source.source}.", *verdicts],
        learnt.files,
    )
