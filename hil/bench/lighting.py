"""Turning the light on and off: the laser, the shutters and the reference arm."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import takewhile

from hil.bench.state import BenchState
from hil.benchfile import BenchFile
from hil_devices.errors import BenchError, InputError, SafetyError
from hil_devices.kinds.laser import Laser, is_by_hand
from hil_sim.layout.parts import Reference, Splitter

_WARM = 0.02  # share of its setpoint by which a warm laser may still fall short
_EXCESS = 1.2  # times its setpoint, above which a laser is faulty
_POLL_S = 0.1
_OFF = 0.01  # share of its setpoint below which a laser counts as off
_MOST_DEVIATION = 0.1  # share of its setpoint by which a running laser may stray


def _has_main_shutter(file: BenchFile) -> bool:
    """Whether one shutter blocks all the light."""
    # Light leaves the path at a branch, and at the first panel for the reference arm.
    branches = [name for name, part in file.parts_of(Splitter).items() if part.branch]
    forks = {*branches, *file.names("dmd"), *file.names("slm")}
    return bool(set(takewhile(lambda name: name not in forks, file.path)) & set(file.names("shutter")))


def left_on_warning(file: BenchFile) -> str | None:
    """What to tell the user at the end, on a bench that cannot be left dark."""
    by_hand = [name for name, entry in file.devices.items() if is_by_hand(entry.spec)]
    if not by_hand or _has_main_shutter(file):
        return None
    return f"THE LASER IS STILL ON, and no shutter blocks it: switch {', '.join(by_hand)} off by hand."


class Lighting:
    def __init__(self, state: BenchState, ask: Callable[[Callable[[], float]], float]) -> None:
        """`ask` takes a reading, again if the reply is late."""
        self._state, self._file, self._ask = state, state.file, ask
        self.arms = [part.shutter for part in self._file.parts_of(Reference).values()]
        """The shutters of the reference arms."""
        self._shutters = [name for name in self._file.names("shutter") if name not in self.arms]
        lasers = [self._file.devices[name] for name in self._file.names("laser")[:1]]
        self.by_hand = any(laser.spec.by_hand for laser in lasers)
        """Whether the laser is on throughout, out of the harness's reach."""
        self._has_monitor = not self.by_hand and not any(
            laser.driver and laser.driver.name == "manual" for laser in lasers
        )
        self._warm_at: int | None = None
        """How many commands the laser had had when it was last seen at its power."""
        self._reached_w = 0.0
        self.turning_on = threading.Event()

    @property
    def setpoint_w(self) -> float | None:
        """The laser's power while it should be emitting."""
        laser = self._file.name_of("laser")
        return self._state.applied(laser, "set_power") if self._state.passes_light(laser) else None

    @property
    def is_warm(self) -> bool:
        """Whether the laser has been seen at its power since its last command."""
        return any(self._warm_at == self._state.changes[name] for name in self._file.names("laser")[:1])

    def take_as_warm(self) -> None:
        """Count the laser as warm without reading it, for a replay that skips the warm-up."""
        self._warm_at = self._state.changes[self._file.name_of("laser")]

    @property
    def _laser(self) -> Laser:
        return self._state.devices[self._file.name_of("laser")]

    def laser_fault(self) -> str | None:
        """What the laser's own monitor has to say, if its power is not what was set."""
        if self.by_hand:
            return None
        name, setpoint_w, power_w = (
            self._laser.name,
            self.setpoint_w or 0.0,
            self._ask(self._laser.read_power),
        )
        if power_w <= _OFF * setpoint_w:
            return f"{name} is off: check its interlock, its key and its setup.power_w"
        if abs(power_w - setpoint_w) > _MOST_DEVIATION * setpoint_w:
            return f"{name} gives {power_w:.3g} W, not {setpoint_w:.3g} W: check its controller"
        return None

    def cause(self, otherwise: str) -> str:
        """Why the light has changed: the laser, or else `otherwise`."""
        if fault := self.laser_fault():
            return fault
        if self._has_monitor:
            return f"The laser is steady, so {otherwise}"
        return f"The laser cannot be read: check by hand that it is on and steady. If it is, {otherwise}"

    def on(self) -> None:
        """Start the laser, wait for its power and open the shutters, as far as that is still to do."""
        self._set_arms()
        with self.about_to_open():
            self.start_laser()
        for name in self._shutters:
            self._move(name, True)

    def _set_arms(self) -> None:
        """A reference arm is closed unless someone has opened it."""
        for name in self.arms:
            self._move(name, bool(self._state.last_applied(name, "set_open")))

    def start_laser(self) -> None:
        """Have the laser emit, and wait for its power, unless it has had no command since it last did."""
        if self._warm_at != self._state.changes[self._file.name_of("laser")]:
            try:
                self._reach_power()
            except BenchError:
                with suppress(BenchError):
                    self.off()
                raise

    def wait_for(self, device: str) -> None:
        """After a command to `device`: if it is the laser and emits, wait for its new power."""
        if device in self._file.names("laser") and self._state.passes_light(device):
            self.start_laser()

    @contextmanager
    def about_to_open(self) -> Iterator[None]:
        """Inside the block, a closed shutter does not put off the checks that come before emission."""
        self.turning_on.set()
        try:
            yield
        finally:
            self.turning_on.clear()

    def held_shut(self) -> list[str]:
        """The shutters that were closed on purpose, and that `on` is not about to open."""
        state = self._state
        shut = [
            name for name in self._shutters if not state.passes_light(name) and name not in state.left_dark
        ]
        return [] if self.turning_on.is_set() else shut

    def off(self) -> None:
        """Stop the laser. If it is switched by hand, close what shutters there are."""
        self._reached_w = 0.0
        if self.by_hand:
            self._close_shutters()
            self._set_arms()
        else:
            self._laser.set_emission(False)

    def _reach_power(self) -> None:
        """At the power last set, or else the bench file's."""
        laser, clock = self._laser, self._state.clock
        chosen_w = self._state.last_applied(laser.name, "set_power")
        setpoint_w = laser.set_power(
            self._file.devices[laser.name].setup.power_w if chosen_w is None else chosen_w
        )
        laser.set_emission(True)
        deadline_s = clock.now() + laser.spec.warm_up_s + 1
        while not self.by_hand and (
            not (1 - _WARM) * setpoint_w <= (power_w := self._ask(laser.read_power)) <= _EXCESS * setpoint_w
        ):
            is_late = clock.now() > deadline_s
            # A laser that was turned down gets time to follow.
            if power_w > _EXCESS * (setpoint_w if is_late else max(setpoint_w, self._reached_w)):
                raise SafetyError(
                    f"{laser.name}: it gives {power_w:g} W when set to {setpoint_w:g} W, "
                    "which would saturate the camera; it is now off. Check its controller"
                )
            if is_late and power_w >= (1 - _MOST_DEVIATION) * setpoint_w:
                break  # it has had its time, and a laser may drift this far
            if is_late:
                raise BenchError(
                    f"{laser.name}: the power is {power_w:g} W of {setpoint_w:g} W after its warm-up time; "
                    "check its key and interlock"
                )
            clock.sleep(_POLL_S)
        self._warm_at, self._reached_w = self._state.changes[laser.name], setpoint_w

    def _move(self, shutter: str, is_open: bool) -> None:
        if self._state.applied(shutter, "set_open") != is_open:
            self._state.devices[shutter].set_open(is_open)

    def can_darken(self, detector: str) -> bool:
        """Whether anything can keep the light from a detector."""
        return not self.by_hand or any(
            name in self._shutters for name, _ in self._file.layout.route(detector)
        )

    def darken(self) -> None:
        """Block the light until `on`: by a shutter if one will do, which spares the laser a warm-up."""
        if self.by_hand and not self._shutters:
            raise InputError(
                f"nothing can block the light: {self._laser.name} is switched by hand, and the path has no "
                "shutter. bench.dark() gives a dark frame all the same"
            )
        if not _has_main_shutter(self._file):
            self.off()
        self._close_shutters()

    def _close_shutters(self) -> None:
        for name in self._shutters:
            self._move(name, False)
        self._state.left_dark.difference_update(self._shutters)

    def stand_by(self, laser_off: bool = False) -> None:
        """Go dark after a run or a test. The next user may light the bench, as this was not its choice."""
        if laser_off or self.by_hand:
            self.off()
        else:
            self.darken()
        self._state.left_dark.update(self._switches())

    @contextmanager
    def darkened(self) -> Iterator[None]:
        """Block the light inside the block. If the block fails, it stays so."""
        state = self._state
        passing = {name for name in self._switches() if state.passes_light(name)}
        left_dark = state.left_dark | passing
        self.darken()
        try:
            # A laser that stays on may reach the reference arm ahead of the shutter.
            with self.reference(False) if self.by_hand else nullcontext():
                yield
        finally:
            state.left_dark = left_dark
        if passing.issuperset(self._switches()):
            self.on()

    def _switches(self) -> list[str]:
        return ([] if self.by_hand else self._file.names("laser")) + self._shutters

    @contextmanager
    def reference(self, is_open: bool = True) -> Iterator[None]:
        """Open, or close, the reference arm inside the block."""
        if is_open and not self.arms:
            raise InputError(f"the bench {self._file.name!r} has no reference arm")
        before = {name: bool(self._state.last_applied(name, "set_open")) for name in self.arms}
        try:
            for name in self.arms:
                self._move(name, is_open)
            yield
        finally:
            for name, was_open in before.items():
                self._move(name, was_open)
