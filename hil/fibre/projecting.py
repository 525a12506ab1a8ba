"""Training the network that projects images."""

import numpy as np
import torch
from numpy.typing import NDArray

from hil.fibre.learning import NetworkOptions, greys_of, training_report, weights_file
from hil.fibre.link import FibreLink
from hil.fibre.targets import on_core
from hil.outcome import Outcome
from models.imaging.networks import Method
from models.imaging.pictures import varied
from models.imaging.projector import Projector
from models.matrix import TransmissionMatrix
from models.projection import inverse_phases
from models.training import seeded

_GROUP = 4000


def train_projector(
    link: FibreLink,
    tm: TransmissionMatrix,
    method: Method,
    images: NDArray[np.uint8],
    options: NetworkOptions,
) -> tuple[Projector, Outcome]:
    """Teach a network the phases of the regularised inverse. The outcome has its curves and weights."""
    bench = link.bench
    images = varied(bench.rng("training images").permutation(images), options.train_count, bench.seed)
    groups = (images[start : start + _GROUP] for start in range(0, len(images), _GROUP))
    phases = np.concatenate([inverse_phases(tm, on_core(link, group)[:, link.outputs]) for group in groups])
    design = options.design(method, len(link.inputs))
    with seeded(bench.seed):
        model = Projector(design, torch.tensor(link.inputs))
    recipe = options.recipe(design, bench.seed, 1e-3, 20)
    history = model.learn(greys_of(images), torch.from_numpy(phases), recipe, **options.loop(bench))
    metrics, curves = training_report(history, "overlap")
    return model, Outcome(metrics, curves, files=weights_file(link, model))
