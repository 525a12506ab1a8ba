"""Giving a step's patterns and commands to the devices, and waiting until they have followed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from inspect import signature

from hil.bench.patterns import (
    Change,
    Command,
    Pattern,
    SlmPattern,
    Step,
    changes_of,
    look_alike,
    target_of,
)
from hil.bench.state import BenchState
from hil.benchfile.validation import choose
from hil_devices.errors import BenchError, DeviceError, InputError
from hil_devices.kinds.kind import kind_of

_NOT_IN_STEPS = ("show", "play", "set_emission", "set_open")


FixedStep = list[Change]
"""A step whose patterns are our own copies, each with its panel's name."""


class Sender:
    def __init__(self, state: BenchState, settle_s: Mapping[str, float]) -> None:
        """`settle_s` gives each panel's wait, as calibration keeps it."""
        self._state, self._settle_s = state, settle_s
        self.lasting: Command | None = None
        """The latest action that must not be repeated, such as a relative move."""
        self.after_command: Callable[[str], None] = lambda device: None
        """Waits until a device has followed a step's command."""

    def panel_of(self, pattern: Pattern) -> str:
        return self._state.file.name_of("slm" if isinstance(pattern, SlmPattern) else "dmd", pattern.device)

    def fix(self, step: Step) -> FixedStep:
        """Take a step's pixels as they are now."""
        return [
            self._allowed(change) if isinstance(change, Command) else change.fixed(self.panel_of(change))
            for change in changes_of(step)
        ]

    def _allowed(self, command: Command) -> Command:
        marks = choose(self._state.marks, command.device, "a command's device")
        mark = choose(marks, command.method, f"{command.device}: the method")
        if (
            command.method in _NOT_IN_STEPS
            or command.device in self._state.file.detectors
            or mark.role == "reading"
        ):
            raise InputError(
                f"{command.device}.{command.method} cannot be part of a step. Use a pattern for a panel, "
                "bench.set_view for a detector, and bench.lighting for the light"
            )
        kind = kind_of(self._state.file.devices[command.device].spec)
        owner = next(each for each in (kind.contract, *kind.optional) if hasattr(each, command.method))
        try:
            signature(getattr(owner, command.method)).bind(None, *command.arguments, **command.keywords)
        except TypeError as error:
            raise InputError(f"a command to {command.device}.{command.method}: {error}") from None
        return command

    def show(self, step: Step) -> None:
        self.send(self.fix(step))

    def send(self, step: Iterable[Change]) -> None:
        """Give a step's commands, and send those of its patterns that are not up already."""
        for change in step:
            device, method = target = target_of(change)
            if isinstance(change, Command):
                if self._state.marks[device][method].lasts:
                    self.lasting = change
                else:
                    self._state.stepped.add(target)
                getattr(self._state.devices[device], method)(*change.arguments, **change.keywords)
                self.after_command(device)
            elif (showing := self._state.showing.get(device)) is None or not look_alike(
                showing.pattern, change
            ):
                self._state.send(device, change)

    def present(self) -> FixedStep:
        """The step that leads back to the bench as it is now."""
        return [*self._state.patterns().values(), *self._state.settings.values()]

    def restore(self, present: Iterable[Change]) -> None:
        """Go back to an earlier `present`, as far as steps can have changed it."""
        self.send(self.changeable(present))

    def changeable(self, changes: Iterable[Change]) -> FixedStep:
        stepped = self._state.stepped
        return [each for each in changes if not isinstance(each, Command) or target_of(each) in stepped]

    def settle(self, wait_s: float | None = None) -> None:
        """Let each panel have its own wait since its last pattern, or else `wait_s`."""
        settled_s = [
            showing.sent_s + (self._settle_s[name] if wait_s is None else wait_s)
            for name, showing in self._state.showing.items()
        ]
        self._state.clock.sleep(max(settled_s, default=0.0) - self._state.clock.now())

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Put back afterwards what the panels show now, and any setting that a step changes."""
        before = self.present()
        try:
            yield
        except BenchError:
            with suppress(DeviceError):
                self.restore(before)
            raise
        self.restore(before)
