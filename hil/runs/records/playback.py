"""Answers a scenario's commands from a record, for as long as they are the recorded ones."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

from hil.runs.records.commands import CLOCK, Call, restored, same, spell
from hil.runs.records.recording import package_versions
from hil.runs.records.store import Record
from hil_devices import errors
from hil_devices.contracts import Region

_NOW = [CLOCK, "now", {}]


class ReplayError(errors.HilError):
    """The scenario did not do what the record holds. No guard mistakes this for a fault of the bench."""


class Player:
    """Reading the clock changes nothing, so a scenario may do it more often or less than the record."""

    def __init__(self, record: Record, limit: int | None = None) -> None:
        """Play the first `limit` lines, or all."""
        self._record = record
        self._lines: Iterator[bytes] = islice(record.lines(), limit)
        self._line = next(self._lines, None)
        self._failure: ReplayError | None = None
        self.now_s = 0.0
        self.commands = 0
        self.command_bytes = 0
        self.frame_counts: dict[str, int] = {}

    @property
    def exhausted(self) -> bool:
        return self._line is None and self._failure is None

    def __call__(self, call: Call) -> Any:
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

    def _peek(self) -> list[Any] | None:
        return None if self._line is None else json.loads(self._line)

    def _next_command(self, entry: list[Any] | None) -> list[Any] | None:
        while entry and entry[:3] == _NOW:
            self._advance(entry)
            entry = self._peek()
        return entry

    def _advance(self, entry: list[Any]) -> None:
        if entry[:3] == _NOW:
            self.now_s = entry[3]
        self.commands += 1
        self.command_bytes += len(self._line or b"") + 1
        self._line = next(self._lines, None)

    def _reply(self, method: str, reply: Any) -> Any:
        if isinstance(reply, dict) and "error" in reply:
            kinds = {name: kind for name, kind in vars(errors).items() if isinstance(kind, type)}
            raise kinds.get(reply["error"], errors.DeviceError)(reply["message"])
        if isinstance(reply, dict) and "frames" in reply:
            self.frame_counts[reply["frames"]] = reply["start"] + reply["count"]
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
        recorded = self._record.header["versions"].get("optics-hil")
        if recorded in (None, package_versions().get("optics-hil")):
            return ""
        return (
            f"\nThe record was made by optics-hil {recorded}, whose steps were not this version's. "
            f"Replay or resume it with {recorded}; `hil report` reads it with any later version."
        )
