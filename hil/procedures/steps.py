"""Which step measures which fact. `bench.calibration.require` comes here for a fact that it lacks.

The steps are imported only when they are needed, because some of them load torch.
"""

from hil.bench.bench import Bench
from hil.bench.facts import Crosstalk, Fact, Flicker, Matrix, Orientation, Passband, Settling
from hil.benchfile.footprint import is_diffractive, is_far_field


def measure_fact(bench: Bench, kind: type[Fact], device: str) -> None:
    """Run the one step that gives this fact. If the bench has no such step, nothing is lit."""
    if is_diffractive(bench.file):
        _on_a_diffractive_bench(bench, kind, device)
    elif is_far_field(bench.file):
        _in_a_far_field(bench, kind, device)
    else:
        _on_a_link(bench, kind, device)


def _in_a_far_field(bench: Bench, kind: type[Fact], device: str) -> None:
    from hil.calibrate.far_field.survey import FarFieldSurvey

    survey = FarFieldSurvey(bench)
    if (kind, device) in survey.needed():
        survey.ensure()


def _on_a_link(bench: Bench, kind: type[Fact], device: str) -> None:
    from hil.calibrate.link.survey import LinkSurvey

    survey = LinkSurvey(bench)
    of_panel = (Passband, Crosstalk, Flicker) if device in bench.gamma else (Passband,)
    if (kind, device) in survey.needed():
        survey.ensure()
    elif device == survey.panel and kind in of_panel:
        survey.ensure()
        if kind is not Flicker and not bench.calibration.get(kind, device):  # the facts came from an old file
            survey.complete()
    elif (kind, device) == (Matrix, survey.panel):
        from hil.procedures.link.measure import matrix_options, measure_matrix

        measure_matrix(bench, matrix_options(bench))
    elif (kind, device) == (Orientation, survey.camera):
        from hil.procedures.link.second_plane import orient_by_a_coarse_matrix

        orient_by_a_coarse_matrix(bench)


def _on_a_diffractive_bench(bench: Bench, kind: type[Fact], device: str) -> None:
    from hil.calibrate.d2nn.survey import DiffractiveSurvey

    survey = DiffractiveSurvey(bench)
    if kind is Settling and device in survey.panels:
        survey.ensure_waits()
    elif (kind, device) in survey.needed():
        survey.ensure()
