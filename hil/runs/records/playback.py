"""Answers a scenario's commands from a record, for as long as they are the recorded ones."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from hil.runs.records.commands import CLOCK, Call, restored, same, spell
from hil.runs.records.recording import package_versions
from hil.runs.records.store import Record
from hil_devices import errors
from hil_devices.contracts import Region
from hil_devices.kinds.kind import kind_of

_NOW = [CLOCK, "now", {}]


class ReplayError(errors.HilError):
    """The scenario did not do what the record holds. No guard mistakes this for a fault of the bench."""


class Player:
    """Reading the clock changes nothing, so a scenario may do it more often or less than the record."""

    def __init__(self, record: Record, limit: int | None = None) -> None:
        """Play the first `limit` lines, or all."""
        self._record, self._limit = record, limit
        self._forced_reply: tuple[object] | None = None
        self._start()

    def _start(self) -> None:
        self._lines: Iterator[bytes] = islice(self._record.lines(), self._limit)
        self._line = next(self._lines, None)
        self._failure: ReplayError | None = None
        self.now_s = 0.0
        self.commands = 0
        """How many lines have been played, readings of the clock included."""
        self._last_command = 0
        """The same, up to the last line that was no reading of the clock."""
        self.command_bytes = 0
        self.frame_counts: dict[str, int] = {}

    @property
    def exhausted(self) -> bool:
        return self._line is None and self._failure is None

    def __call__(self, call: Call) -> Any:
        if self._forced_reply:
            return self._reply(call.method, *self._forced_reply)
        if self._failure:  # clean-up code must not hide the first difference behind a second
            raise self._failure
        command = call.as_command()
        entry = self._peek()
        if command == _NOW:
            if entry and entry[:3] == _NOW:
                self._advance(entry)
            return self.now_s
        entry = self._next_command(entry)
        if entry is None or not same(entry[:3], command):
            raise self._differs(spell(command), entry)
        self._advance(entry)
        return self._reply(call.method, entry[3])

    def finish(self) -> None:
        """Raise unless the scenario gave every recorded command."""
        if self._failure:
            raise self._failure
        if entry := self._next_command(self._peek()):
            raise self._differs("no more commands", entry)

    def reaches(self, line: int) -> bool:
        """Whether the commands so far are exactly those before `line`. If so, the clock moves on to it."""
        if self._failure or self._last_command > line:
            return False
        while self.commands < line and (entry := self._peek()) and entry[:3] == _NOW:
            self._advance(entry)
        return self.commands >= line

    def skip_to(self, line: int, devices: Mapping[str, Any]) -> None:
        """Go on from `line`, whatever has been played so far and whether or not it differed.

        Each of a bench's `devices` is given the last of its settings before that line, with the recorded
        reply, so that the bench knows how they stand.
        """
        self._start()
        settings: dict[tuple[str, str], list[Any]] = {}
        while self.commands < line and (entry := self._peek()):
            self._advance(entry)
            device, method, _, reply = entry
            if _is_plain_setting(devices, device, method) and not _is_error(reply):
                settings[device, method] = entry
        try:
            for device, method, arguments, reply in settings.values():
                self._forced_reply = (reply,)
                getattr(devices[device], method)(**arguments)
        finally:
            self._forced_reply = None

    def _peek(self) -> list[Any] | None:
        return None if self._line is None else json.loads(self._line)

    def _next_command(self, entry: list[Any] | None) -> list[Any] | None:
        while entry and entry[:3] == _NOW:
            self._advance(entry)
            entry = self._peek()
        return entry

    def _advance(self, entry: list[Any]) -> None:
        self.commands += 1
        reply = entry[3]
        if entry[:3] == _NOW:
            self.now_s = reply
        else:
            self._last_command = self.commands
        if isinstance(reply, dict) and "frames" in reply:
            self.frame_counts[reply["frames"]] = reply["start"] + reply["count"]
        self.command_bytes += len(self._line or b"") + 1
        self._line = next(self._lines, None)

    def _reply(self, method: str, reply: Any) -> Any:
        if _is_error(reply):
            kinds = {name: kind for name, kind in vars(errors).items() if isinstance(kind, type)}
            raise kinds.get(reply["error"], errors.DeviceError)(reply["message"])
        if isinstance(reply, dict) and "frames" in reply:
            return self._record.frames(reply)
        return Region(*reply) if method == "set_window" else restored(reply)

    def _differs(self, given: str, entry: list[Any] | None) -> ReplayError:
        recorded = spell(entry) if entry else "nothing more"
        if entry is None and "result" not in self._record.file:
            recorded += ", since that run was interrupted"
        frames = sum(self.frame_counts.values())
        self._failure = ReplayError(
            f"{self._record.path}: command {self.commands + 1}, after {frames} frames, "
            f"differs.\n  recorded: {recorded}\n  now:      {given}{self._version_hint()}"
        )
        return self._failure

    def _version_hint(self) -> str:
        if (recorded := other_version(self._record)) is None:
            return ""
        return (
            f"\nThe record was made by optics-hil {recorded}, whose steps were not this version's. "
            f"Replay or resume it with {recorded}; `hil report` reads it with any later version."
        )


def other_version(record: Record) -> str | None:
    """The version of optics-hil that made a record, unless it is this one."""
    recorded = record.header["versions"].get("optics-hil")
    return None if recorded == package_versions().get("optics-hil") else recorded


def _is_error(reply: object) -> bool:
    return isinstance(reply, dict) and "error" in reply


def _is_plain_setting(devices: Mapping[str, Any], device: str, method: str) -> bool:
    """A pattern is left out, since the record has only its digest."""
    return (
        device in devices
        and method != "show"
        and kind_of(devices[device].spec).marks()[method].role == "setting"
    )
