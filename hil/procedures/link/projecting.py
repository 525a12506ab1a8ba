"""Training the network that projects images."""

import numpy as np
import torch

from hil.bench.bench import Bench
from hil.benchfile.scenarios.link import NetworkOptions
from hil.procedures.link.learning import (
    Examples,
    design_of,
    greys_of,
    loop_arguments,
    planned_sizes,
    recipe_of,
    training_report,
    weights_file,
)
from hil.procedures.link.link import Link
from hil.procedures.link.targets import on_core
from hil.results.outcome import Outcome
from hil_models.imaging.choices import IMAGE_SIDE, NetworkKind
from hil_models.imaging.networks import Design, memory_needs
from hil_models.imaging.projector import Projector
from hil_models.learning.memory import FLOAT_BYTES
from hil_models.learning.training import Recipe, seeded
from hil_models.matrix.transmission import TransmissionMatrix
from hil_models.shaping.projection import inverse_phases

_GROUP = 4000  # images laid over the core at once, which bounds the memory
_VALUES_PER_INPUT = 4  # phases, their cosines and sines, and the copies made on the way


def projector_needs(bench: Bench, method: NetworkKind, options: NetworkOptions) -> dict[str, int]:
    """The bytes that `train_projector` would take."""
    across, _, pixels = planned_sizes(bench)
    design, count = design_of(options, method, across), options.train_count
    batch = min(_recipe(bench, design, options).batch_size, count)
    pairs = count * _VALUES_PER_INPUT * across**2 + min(count, _GROUP) * pixels
    needs = {f"the pairs of train_count = {count:,}": FLOAT_BYTES * pairs}
    return needs | memory_needs(design, IMAGE_SIDE**2, outputs=2, batch=batch)


def train_projector(
    link: Link, tm: TransmissionMatrix, method: NetworkKind, examples: Examples, options: NetworkOptions
) -> tuple[Projector, Outcome]:
    """Teach a network the phases of the regularised inverse. The outcome has its curves and weights."""
    bench, images = link.bench, examples.images
    groups = (images[start : start + _GROUP] for start in range(0, len(images), _GROUP))
    phases = np.concatenate(
        [inverse_phases(tm, on_core(link.light, group)[:, link.outputs]) for group in groups]
    )
    design = design_of(options, method, len(link.inputs))
    with seeded(bench.seed):
        model = Projector(design, torch.tensor(link.inputs))
    pairs, recipe = (greys_of(images), torch.from_numpy(phases)), _recipe(bench, design, options)
    history = model.learn(*pairs, recipe, origins=examples.origins, **loop_arguments(options, bench))
    metrics, curves = training_report(history, "overlap")
    return model, Outcome(metrics, curves, files=weights_file(link, model, examples))


def _recipe(bench: Bench, design: Design, options: NetworkOptions) -> Recipe:
    return recipe_of(options, design, bench.seed, paper_rate=1e-3, paper_batch=20)
