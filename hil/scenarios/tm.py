"""`tm`: measure the transmission matrix, and test it on patterns that it has not seen."""

import numpy as np

from hil.bench import Bench
from hil.fibre.measure import MatrixOptions, measure_matrix
from hil.outcome import Images, Outcome
from hil.scenarios import Limit, scenario
from models.matrix import unmask
from models.metrics import pearson

_TEST_PATTERNS = 32


@scenario(MatrixOptions, prediction_correlation=Limit(min=0.98))
def tm(bench: Bench, options: MatrixOptions) -> Outcome:
    link, measured = measure_matrix(bench, options)
    phases = link.random_phases(_TEST_PATTERNS, "matrix test")
    seen, predicted = link.frames(phases)[:, link.outputs], measured.intensity(np.exp(1j * phases))
    pair = unmask(np.stack([predicted[0], seen[0]]), link.outputs)[:, :: link.stride, :: link.stride]
    return Outcome(
        {
            "prediction_correlation": pearson(predicted, seen).mean(),
            "inputs": link.input_count,
            "outputs": len(seen[0]),
        },
        [Images("A random pattern", [("predicted", pair[0]), ("measured", pair[1])])],
        {
            "matrix": measured.matrix,
            "offset": measured.offset,
            "inputs": measured.inputs,
            "outputs": measured.outputs,
        },
    )
