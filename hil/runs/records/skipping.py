"""Lets a replay go on past a measuring step that has changed since the record was made."""

from hil.bench.bench import Bench
from hil.bench.calibration import MeasuringStep, Request
from hil.runs.records.playback import Player, ReplayError, other_version
from hil.runs.records.spans import Span, pack_new_facts, read_facts, read_handover, read_spans
from hil.runs.records.store import Record
from hil_devices.errors import BenchError

SKIPPED = "so what it found was taken from the record"
"""Part of the note that each skipped step leaves."""


class StepSkipper:
    """Supervises a replayed bench's measuring steps. Each is run again, and skipped only if it has changed.

    With the recorded bench file, request and earlier facts, a step's commands follow from its code alone.
    So if they differ then, the code has changed, and the record's facts are the ones to go on with. If any
    of the three differs, that is the cause, and the replay must fail as it does for any other command.
    """

    def __init__(self, bench: Bench, record: Record, player: Player) -> None:
        self._bench, self._record, self._player = bench, record, player
        self._spans = read_spans(record)
        self._is_other_version = other_version(record) is not None

    def __call__(self, name: str, request: Request, step: MeasuringStep) -> None:
        span = self._take_span(name, request)
        if span is None:
            step()
            return
        bench, acquirer = self._bench, self._bench.acquirer
        before, digest = bench.calibration.facts(), acquirer.digest.copy()
        exhibits, notes, retries = list(bench.exhibits), list(bench.notes), list(acquirer.retries)
        if self._gives_the_same_commands(step, span):
            if pack_new_facts(before, bench.calibration.facts(), {}) == span.facts:
                return
            if not self._is_other_version:
                self._spans = []  # the analysis has changed, and whatever follows from that must show
                return
        # Nothing may remain of the attempt.
        bench.exhibits, bench.notes, acquirer.retries, acquirer.digest = exhibits, notes, retries, digest
        bench.calibration.reset_to(before | read_facts(self._record, span))
        self._player.skip_to(span.stop, bench.devices)
        read_handover(self._record, span).apply_to(bench)
        bench.notes.append(
            f"The {name} step is not the recorded one, {SKIPPED}, and "
            f"commands {span.start + 1} to {span.stop} were not checked."
        )

    def _take_span(self, name: str, request: Request) -> Span | None:
        """The next recorded step, if it is this one and began just here."""
        if self._spans and self._player.reaches(self._spans[0].start):
            span = self._spans.pop(0)
            if (span.name, span.request) == (name, request):
                return span
        self._spans = []
        return None

    def _gives_the_same_commands(self, step: MeasuringStep, span: Span) -> bool:
        try:
            step()
        except ReplayError:
            return False
        except BenchError:
            if self._is_other_version:  # it may refuse frames that the recorded version accepted
                return False
            raise
        return self._player.reaches(span.stop)
