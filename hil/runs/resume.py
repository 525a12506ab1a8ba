"""Continue an interrupted run: replay it up to its last block of frames, then go on with the devices."""

import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from hil.bench.bench import Bench
from hil.bench.events import log
from hil.bench.guards.diagnosis import Watch
from hil.benchfile import BenchFile
from hil.benchfile.loading import Overrides
from hil.benchfile.scenarios.schema import Scenario
from hil.results.result import Result
from hil.runs.emulators import emulators_of
from hil.runs.opening import open_bench
from hil.runs.records.commands import CLOCK, Call, spell
from hil.runs.records.inputs import recorded_setup
from hil.runs.records.playback import Player
from hil.runs.records.recording import Recorder, bench_over, identities, sender
from hil.runs.records.results import stored_summary
from hil.runs.records.store import Record, RecordWriter, find_record, open_record, open_writer
from hil.runs.running import run_recorded
from hil_devices.contracts import Frames
from hil_devices.errors import BenchError, HilError, InputError
from hil_devices.kinds.kind import kind_of

_UNREACHED_EXPOSURE = 2**40  # noise is keyed by exposure number, so from here a check draws its own


class ResumeError(HilError):
    """The bench is not as it was. The record is unchanged, so the run can be resumed once it is."""


class _NothingToCompareError(ResumeError):
    """The run stopped before it had a sentinel frame."""


def resume(
    folder: Path | str,
    scenario: str | Scenario | None = None,
    *,
    overrides: Overrides = (),
    allow_emission: bool = False,
    progress: Callable[[str, int, int | None], None] | None = None,
) -> Result:
    """Finish a run that was killed, ran out of disk, or lost a device.

    Args:
        scenario: Only for one that cannot be imported by its recorded name.
        overrides: Changes to the recorded bench file, such as a device's new address.
    """
    path = find_record(folder)
    with open_record(path) as record:
        header, summary = record.header, stored_summary(record)
    if summary and not summary["device_failed"]:
        raise InputError(f"the run in {path.parent} reached its verdict, so there is nothing to resume")
    scenario, target = scenario or header["scenario"], header["target"]
    changes = dict(overrides) if isinstance(overrides, Mapping) else list(overrides)
    settings = {"seed": header["seed"], "compute": header["compute"], "allow_emission": allow_emission}
    with (
        open_writer(path, sync=target != "sim") as writer,
        recorded_setup(writer, changes) as (file, options),
    ):
        try:
            with ExitStack() as closing:
                live = closing.enter_context(open_bench(file, target, **settings))
                live.on_progress = progress or live.on_progress
                writer.note_resumption(overrides=changes, identities=_answering(live))
                return run_recorded(_Resumer(writer, file, live).bench, writer, scenario, options, closing)
        except _NothingToCompareError:
            if target != "sim":
                _refuse_to_repeat(writer, file, 0, "the run")
            writer.restart()
        with ExitStack() as closing:
            live = closing.enter_context(open_bench(file, target, **settings))
            live.on_progress = progress or live.on_progress
            bench = bench_over(Recorder(writer, sender(live)), file, header, live)
            return run_recorded(bench, writer, scenario, options, closing)


def _answering(live: Bench) -> dict[str, str | None]:
    """Identities are recorded but not compared: they hold addresses, which change on replugging."""
    found = identities(live)
    if silent := [name for name, identity in found.items() if identity is None]:
        raise ResumeError(f"cannot resume: {', '.join(silent)} does not answer; check its cable and power")
    return found


def _last_block(record: Record, file: BenchFile, is_real: bool) -> int:
    """The line at which a detector was last armed. The guards had passed every frame before it."""
    last = max((n for n, line in enumerate(record.lines()) if json.loads(line)[1] == "arm"), default=0)
    if is_real:
        _refuse_to_repeat(record, file, last, "the last block of frames")
    return last


def _refuse_to_repeat(record: Record, file: BenchFile, first_line: int, what: str) -> None:
    """Raise if the record holds an action, such as a relative move, from that line on."""
    marks = {name: kind_of(entry.spec).marks() for name, entry in file.devices.items()}
    for line in islice(record.lines(), first_line, None):
        device, method, *_ = command = json.loads(line)
        if device in marks and marks[device][method].lasts:
            raise ResumeError(
                f"cannot resume: {what} would have to start again, and with it "
                f"{spell(command)}, which must not be repeated"
            )


class _Resumer:
    """Answers a scenario from the record, and then from the devices."""

    def __init__(self, writer: RecordWriter, file: BenchFile, live: Bench) -> None:
        self.bench = bench_over(self, file, writer.header, live)
        self._writer, self._player = writer, Player(writer, _last_block(writer, file, live.target != "sim"))
        self._devices = _Emulated(live, file) if live.target == "sim" else _Real(live, file)
        self._recorder: Recorder | None = None
        self._failure: ResumeError | None = None

    def __call__(self, call: Call) -> Any:
        if self._recorder:
            return self._recorder(call)
        if self._failure:
            raise self._failure
        # Clean-up code that runs just as the record ends must not start the devices.
        if not self._player.exhausted or (self.bench.sentinel.watching and call.method != "arm"):
            try:
                return self._devices.follow(call, self._player)
            finally:
                self._writer.position = self._player.commands
        try:
            self._recorder = self._hand_over()
        except ResumeError as error:
            self._failure = error
            raise
        return self._recorder(call)

    def _hand_over(self) -> Recorder:
        if (watch := self.bench.sentinel.watching) is None:
            raise _NothingToCompareError
        try:
            self._devices.prepare(lambda checker: self._check(checker, watch), self._player.now_s)
        except BenchError as error:
            raise ResumeError(f"cannot resume: {error}") from None
        self._writer.rewind(self._player.command_bytes, self._player.frame_counts)
        log.info("resumed", frame=self.bench.acquirer.frames)
        return Recorder(self._writer, self._devices.send)

    def _check(self, checker: Bench, watch: Watch) -> None:
        """The sentinel's own check, through a bench whose frames stay out of the record."""
        checker.settle_s.update(self.bench.settle_s)
        checker.sentinel.take_over(watch)


class _Emulated:
    """Emulators take every replayed command, so their clock, counters and faults end up as they were."""

    def __init__(self, live: Bench, file: BenchFile) -> None:
        self._live, self._file, self.send = live, file, sender(live)

    def follow(self, call: Call, player: Player) -> Any:
        reply = None
        try:
            return (reply := player(call))
        finally:
            with suppress(HilError):  # if the command failed, the player has raised what was recorded
                if isinstance(reply, Frames):
                    emulators_of(self._live)[call.device].skip(reply, call.arguments["timeout_s"])
                else:
                    self.send(call)

    def prepare(self, check: Callable[[Bench], None], now_s: float) -> None:
        with open_bench(self._file, seed=self._live.seed, compute=self._live.compute) as checker:
            for camera in checker.file.detectors:
                emulator = emulators_of(checker)[camera]
                emulator.exposures = _UNREACHED_EXPOSURE
                emulator.world.frames = emulators_of(self._live)[
                    camera
                ].world.frames  # past faults strike here too
            checker.clock.sleep(now_s)
            check(checker)
            emulator.world.withdraw_faults()


class _Real:
    """Real devices stay idle and dark during the replay, and then get the latest of each setting.

    An action, such as a relative move, has had its effect already, and is never sent again.
    """

    def __init__(self, live: Bench, file: BenchFile) -> None:
        self._live, self._send = live, sender(live)
        self._latest: dict[tuple[str, str], Call] = {}
        self._with_context: dict[str, list[Call]] = {}
        self._offset_s = 0.0

    def follow(self, call: Call, player: Player) -> Any:
        reply = player(call)
        self._latest.pop((call.device, call.mark.undoes or ""), None)
        if call.mark.lasts:  # an earlier setting could undo it, as `move_to` would undo `move_by`
            self._latest = {key: each for key, each in self._latest.items() if key[0] != call.device}
        elif call.mark.needs_context:  # such as a meter's zero, which needs the light as it was then
            self._with_context[call.device] = [*self._latest.values(), call]
        elif call.mark.role == "setting":
            self._latest.pop((call.device, call.method), None)
            self._latest[call.device, call.method] = call
        return reply

    def prepare(self, check: Callable[[Bench], None], now_s: float) -> None:
        live = self._live
        for calls in self._with_context.values():
            for call in calls:
                self._send(call)
        check(live)
        for call in self._latest.values():
            self._send(call)
        self._offset_s = now_s - live.clock.now()
        live.clock.sleep(max(live.settle_s.values(), default=0.0))

    def send(self, call: Call) -> Any:
        """The clock goes on from where the record stopped."""
        reply = self._send(call)
        if isinstance(reply, Frames):
            return replace(reply, times_s=reply.times_s + self._offset_s)
        return reply + self._offset_s if (call.device, call.method) == (CLOCK, "now") else reply
