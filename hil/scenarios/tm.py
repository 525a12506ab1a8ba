"""`tm`: measure the transmission matrix, and test it on patterns that it has not seen."""

from hil.bench.bench import Bench
from hil.benchfile.scenarios.link import MatrixOptions
from hil.procedures.link.measure import check_prediction, measure_matrix
from hil.procedures.link.stored import MeasuredMatrix
from hil.results.outcome import Outcome


def tm(bench: Bench, options: MatrixOptions) -> Outcome:
    link, measured = measure_matrix(bench, options)
    correlation, picture = check_prediction(link, measured)
    return Outcome(
        {"prediction_correlation": correlation, "inputs": link.input_count, "outputs": len(measured.matrix)},
        [picture],
        MeasuredMatrix.last_of(bench).arrays(),
    )
