"""`project` on a far-field bench."""

import numpy as np

from hil.bench.bench import Bench
from hil.benchfile.scenarios.link import ProjectOptions
from hil.procedures.baselines import against_baselines
from hil.procedures.far_field.field import FarField
from hil.procedures.far_field.shapes import make_shape
from hil.procedures.link.learning import choose_images
from hil.results.outcome import Images, Outcome
from hil_devices.errors import InputError
from hil_models.datasets import load_images
from hil_models.learning.memory import check_memory
from hil_models.metrics import pearson

_OPTIONS = {"data", "count"}
_COUNT = 4  # each takes an optimisation and frames of its own
_FRAMES = 4
_SHOWN = 6


def project_shapes(bench: Bench, options: ProjectOptions) -> Outcome:
    """Draw the pictures of `data`, or else a flat-topped square."""
    if unused := sorted(options.model_dump(exclude_defaults=True).keys() - _OPTIONS):
        raise InputError(f"scenarios.project.{unused[0]}: a far-field bench takes only `data` and `count`")
    pictures, source = np.ones((1, 1, 1), np.uint8), "A flat-topped square."
    if options.data:
        images = load_images(options.data, "all")
        count = min(len(images), options.count if "count" in options.model_fields_set else _COUNT)
        check_memory(
            "project", {f"the patterns of count = {count:,}": 4 * count * int(np.prod(bench.slm.spec.shape))}
        )
        pictures, source = (
            choose_images(bench, images, count, "targets", None),
            f"{count} images from {images.source}.",
        )
    flat_counts_per_s = FarField(bench).flat_counts_per_s()
    scores, shown, codes = [], [], []
    for picture in pictures:
        shape = make_shape(bench, picture)
        frame = FarField(bench).frames(shape.pattern, _FRAMES).mean(axis=0)
        correlation = pearson(frame[None, shape.region], shape.target[None, shape.region])[0]
        efficiency = frame[shape.region].sum() / bench.view().exposure_s / flat_counts_per_s
        scores.append((correlation, efficiency, shape.plateau_rms_in(frame)))
        shown += [("target", shape.target), (f"camera, {correlation:.3f}", frame)] * (len(scores) <= _SHOWN)
        codes.append(shape.pattern.codes)
    correlations, efficiencies, errors = np.transpose(scores)
    metrics = {
        "correlation": correlations.mean(),
        "worst_correlation": correlations.min(),
        "efficiency": efficiencies.mean(),
        "plateau_rms": errors.mean(),
    }
    metrics |= against_baselines({})[0]  # nothing was learned
    arrays = {"codes": np.stack(codes), "correlations": correlations}
    return Outcome(metrics, [Images("Target beside projection", shown)], arrays, [source])
