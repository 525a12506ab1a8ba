"""`classify`: a diffractive network sorts test images on the bench."""

from hil.bench.bench import Bench
from hil.benchfile.scenarios.classify import ClassifyOptions
from hil.procedures.d2nn.closed_loop import classify_on_bench
from hil.results.outcome import Outcome


def classify(bench: Bench, options: ClassifyOptions) -> Outcome:
    return classify_on_bench(bench, options)
