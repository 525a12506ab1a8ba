"""Replay by code whose measuring steps are not the recorded ones, as a later release's will be."""

import json
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

import hil
from hil.bench.facts import Matrix
from hil.calibrate.link import survey
from hil.calibrate.link.survey import LinkSurvey
from hil.procedures.link import measure
from hil.procedures.link.link import calibrated_link


@hil.scenario()
def own_patterns(bench, options):
    """After the matrix it needs the kept dark frame, a new one, the lighting, and checks by the sentinel."""
    link = calibrated_link(bench)
    before = bench.measure([link.pattern(np.zeros(link.input_count))])
    matrix = bench.calibration.require(Matrix, "slm")
    as_left = bench.measure([()])
    phases = link.random_phases(300, "own")
    seen = link.frames(phases)[:, link.outputs]
    bench.lighting.darken()
    bench.set_view(exposure_s=bench.view().exposure_s / 50)
    focus = bench.measure([link.pattern(-np.angle(matrix.transmission.matrix[200]))])
    predicted = matrix.transmission.intensity(link.fields(phases))
    return hil.Outcome(
        {
            "correlation": np.corrcoef(seen.ravel(), predicted.ravel())[0, 1],
            "peak": focus.max(),
            "totals": before.sum() + as_left.sum(),
            "age_s": bench.clock.now() - matrix.measured_s,
        }
    )


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return hil.run(own_patterns, "fibre-small", out=tmp_path_factory.mktemp("own"))


@pytest.fixture
def later_steps(monkeypatch):
    """Both steps begin as recorded, and take other frames partway through."""
    monkeypatch.setattr(survey, "_CORE_SPECKLES", 20)
    monkeypatch.setattr("hil.procedures.link.holography._FRAMES_PER_GROUP", 100)


@pytest.fixture
def later_version(monkeypatch):
    monkeypatch.setattr("hil.runs.records.playback.package_versions", lambda: {"optics-hil": "99"})


def skipped(result):
    return [note.split()[1] for note in result.outcome.notes if "taken from the record" in note]


def steps_of(result):
    with h5py.File(result.folder / "run.h5") as file:
        return json.loads(file["result/steps"][()])


def test_the_same_code_skips_nothing(recorded):
    assert hil.replay(recorded.folder, own_patterns).to_json() == recorded.to_json()


def test_changed_steps_give_way_to_the_recorded_facts(recorded, later_steps):
    assert hil.run(own_patterns, "fibre-small").metrics != recorded.metrics
    replayed = hil.replay(
        recorded.folder, own_patterns, overrides=["limits.tm.prediction_correlation.min=0.5"]
    )
    assert skipped(replayed) == ["calibration", "matrix"]
    assert (replayed.metrics, replayed.frames) == (recorded.metrics, recorded.frames)
    assert recorded.metrics["correlation"] > 0.98


@pytest.mark.parametrize("how", ["first command", "one more at the end", "ends early"])
def test_a_step_may_differ_anywhere(recorded, monkeypatch, how):
    original = LinkSurvey.measure

    def changed(self):
        if how == "first command":
            self.bench.laser.set_power(1e-3)
        if how != "ends early":
            original(self)
            self.bench.snap([()])

    monkeypatch.setattr(LinkSurvey, "measure", changed)
    replayed = hil.replay(recorded.folder, own_patterns)
    assert (skipped(replayed), replayed.metrics) == (["calibration"], recorded.metrics)


@pytest.mark.parametrize("override", ["scenarios.tm.basis=hadamard", "calibration.gamma_samples=20"])
def test_a_changed_setting_is_never_taken_for_changed_code(recorded, later_steps, override):
    with pytest.raises(hil.ReplayError, match="differs"):
        hil.replay(recorded.folder, own_patterns, overrides=[override])


def test_the_users_own_commands_are_still_checked_after_a_skip(recorded, later_steps):
    @hil.scenario()
    def other_patterns(bench, options):
        link = calibrated_link(bench)
        bench.measure([link.pattern(np.ones(link.input_count))])

    with pytest.raises(hil.ReplayError, match=r"recorded: slm.show.*\n.*now: +slm.show"):
        hil.replay(recorded.folder, other_patterns)


def test_a_changed_analysis_shows_unless_it_is_another_versions(recorded, monkeypatch, request):
    original = measure.measure_by_holography

    def dimmer(*arguments):
        found, score = original(*arguments)
        return replace(found, offset=found.offset / 2), score

    monkeypatch.setattr(measure, "measure_by_holography", dimmer)
    assert hil.replay(recorded.folder, own_patterns).metrics["correlation"] != recorded.metrics["correlation"]
    request.getfixturevalue("later_version")
    replayed = hil.replay(recorded.folder, own_patterns)
    assert (skipped(replayed), replayed.metrics) == (["matrix"], recorded.metrics)


def test_a_record_without_steps_names_the_version_that_replays_it(
    recorded, later_steps, later_version, tmp_path
):
    (path := tmp_path / "run.h5").write_bytes((recorded.folder / "run.h5").read_bytes())
    with h5py.File(path, "r+") as file:
        del file["result/steps"], file["result/step_arrays"]
        file.attrs["optics_hil_record"] = 1
        version = json.loads(file["header"][()])["versions"]["optics-hil"]
    with pytest.raises(hil.ReplayError, match=f"Replay or resume it with {version}"):
        hil.replay(path, own_patterns)


def test_plain_h5py_reads_the_matrix_and_damage_to_it_is_found(recorded, tmp_path):
    (path := tmp_path / "run.h5").write_bytes((recorded.folder / "run.h5").read_bytes())
    name = steps_of(recorded)[1]["facts"]["slm"]["Matrix"]["transmission"]["matrix"]["array"]
    with h5py.File(path, "r+") as file:
        matrix = file["result/step_arrays"][name]
        assert (matrix.dtype, matrix.ndim) == (np.complex64, 2)
        matrix[0, 0] = 0
    with pytest.raises(hil.InputError, match="does not match its checksum"):
        hil.replay(path, own_patterns)


def test_a_resumed_run_keeps_the_steps_of_an_uninterrupted_one(recorded, tmp_path):
    def interrupt(label, done, total):
        if label == "Measuring the matrix":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        hil.run(own_patterns, "fibre-small", out=tmp_path, progress=interrupt)
    resumed = hil.resume(tmp_path, own_patterns)
    assert (resumed.frames_sha256, steps_of(resumed)) == (recorded.frames_sha256, steps_of(recorded))


def test_a_diffractive_bench_goes_on_from_its_recorded_model(tmp_path, monkeypatch):
    from hil.calibrate.d2nn.survey import DiffractiveSurvey

    @hil.scenario()
    def through_the_model(bench, options):
        found = DiffractiveSurvey(bench).calibrated()
        bench.show(found.rig.masks([panel.gamma.encode(np.ones((96, 96))) for panel in found.optics.panels]))
        frames = bench.measure([()] * 2, saturated=1.0)
        return hil.Outcome({"total": frames.sum(), "gap_m": found.optics.gaps_m[0]})

    stored = {"calibration.file": Path(__file__).parents[1] / "calibrate" / "format-1-d2nn-small.json"}
    ran = hil.run(through_the_model, "d2nn-small", overrides=stored, out=tmp_path)
    monkeypatch.setattr("hil.calibrate.d2nn.survey._PROBES", 6)
    replayed = hil.replay(tmp_path, through_the_model)
    assert (skipped(replayed), replayed.metrics) == (["calibration"], ran.metrics)
