"""`tm`: measure the transmission matrix, and test it on patterns that it has not seen."""

from hil.bench.bench import Bench
from hil.procedures.fibre.measure import MatrixOptions, check_prediction, measure_matrix
from hil.results.outcome import Outcome
from hil.scenarios import Limit, scenario


@scenario(MatrixOptions, prediction_correlation=Limit(min=0.98))
def tm(bench: Bench, options: MatrixOptions) -> Outcome:
    link, measured = measure_matrix(bench, options)
    correlation, picture = check_prediction(link, measured)
    return Outcome(
        {"prediction_correlation": correlation, "inputs": link.input_count, "outputs": len(measured.matrix)},
        [picture],
        {
            "matrix": measured.matrix,
            "offset": measured.offset,
            "inputs": measured.inputs,
            "outputs": measured.outputs,
        },
    )
