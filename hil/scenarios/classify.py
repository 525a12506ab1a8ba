"""`classify`: a diffractive network sorts test images on the bench."""

from typing import TYPE_CHECKING

from hil.benchfile.scenarios.classify import ClassifyOptions
from hil.procedures.baselines import BASELINE_LIMITS
from hil.results.outcome import Outcome
from hil.scenarios import Limit, scenario

if TYPE_CHECKING:
    from hil.bench.bench import Bench


@scenario(
    ClassifyOptions,
    accuracy=Limit(min=0.8),
    accuracy_loss=Limit(max=0.01),
    ideal_accuracy=None,
    uncalibrated_accuracy=None,
    model_accuracy=None,
    efficiency=None,
    fit_residual=None,
    **BASELINE_LIMITS,
)
def classify(bench: "Bench", options: ClassifyOptions) -> Outcome:
    from hil.procedures.d2nn.closed_loop import (
        classify_on_bench,  # reading a bench file must not import torch
    )

    return classify_on_bench(bench, options)
