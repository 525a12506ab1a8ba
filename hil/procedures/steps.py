"""Which step measures which fact. `bench.calibration.require` comes here for a fact that it lacks.

The steps are imported only when they are needed, because some of them load torch.
"""

from hil.bench.bench import Bench
from hil.bench.facts import Crosstalk, Fact, Matrix, Settling
from hil_sim.layout.parts import Fibre


def measure_fact(bench: Bench, kind: type[Fact], device: str) -> None:
    """Run the one step that gives this fact. If the bench has no such step, nothing is lit."""
    if bench.file.parts_of(Fibre):
        _on_a_fibre_bench(bench, kind, device)
    else:
        _on_a_diffractive_bench(bench, kind, device)


def _on_a_fibre_bench(bench: Bench, kind: type[Fact], device: str) -> None:
    from hil.calibrate.fibre.crosstalk import measure_crosstalk
    from hil.calibrate.fibre.panels import SlmPanel
    from hil.calibrate.fibre.survey import FibreSurvey
    from hil.procedures.fibre.link import FibreLink

    survey = FibreSurvey(bench)
    panel = survey.panel
    if (kind, device) in survey.needed():
        survey.ensure()
    elif (kind, device) == (Crosstalk, panel.name) and isinstance(panel, SlmPanel):
        survey.ensure()
        region = FibreLink(bench).region
        bench.calibration.run_step("crosstalk", lambda: measure_crosstalk(bench, panel, region))
    elif (kind, device) == (Matrix, panel.name):
        from hil.procedures.fibre.measure import matrix_options, measure_matrix

        measure_matrix(bench, matrix_options(bench))


def _on_a_diffractive_bench(bench: Bench, kind: type[Fact], device: str) -> None:
    from hil.calibrate.d2nn.survey import DiffractiveSurvey

    survey = DiffractiveSurvey(bench)
    if kind is Settling and device in survey.panels:
        survey.ensure_waits()
    elif (kind, device) in survey.needed():
        survey.ensure()
