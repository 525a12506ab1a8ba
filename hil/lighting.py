"""Turning the light on and off: the laser, the shutters and the reference arm."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import TYPE_CHECKING, Any

from devices.errors import BenchError, InputError, SafetyError
from sim.parts import Reference, Splitter

if TYPE_CHECKING:
    from hil.bench import Bench

_WARM = 0.02
_EXCESS = 1.2
_POLL_S = 0.1


class Noted:
    """A laser or shutter that notes what it last applied, whoever asked. After a failure it is unknown."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self.applied: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._device, name)
        if not name.startswith("set_"):
            return attribute

        def setter(*arguments: Any, **keywords: Any) -> Any:
            if name != "set_power":  # a power that was refused must not bring back a higher default
                self.applied.pop(name, None)
            self.applied[name] = attribute(*arguments, **keywords)
            return self.applied[name]

        return setter


class Lighting:
    def __init__(self, bench: "Bench") -> None:
        self._bench = bench
        self.arms = [part.shutter for part in bench.file.parts_of(Reference).values()]
        """The shutters of the reference arms."""
        self._shutters = [name for name in bench.names("shutter") if name not in self.arms]
        self._is_warm = False

    def _applied(self, device: str, setter: str) -> Any:
        return self._bench.devices[device].applied.get(setter)

    @property
    def setpoint_w(self) -> float | None:
        """The laser's power while it should be emitting."""
        laser = self._bench.name_of("laser")
        return (
            self._applied(laser, "set_power")
            if self._is_warm and self._applied(laser, "set_emission")
            else None
        )

    def on(self) -> None:
        """Start the laser, wait for its power and open the shutters, as far as that is still to do."""
        for name in self.arms:
            self._move(name, bool(self._applied(name, "set_open")))
        if self.setpoint_w is None:
            try:
                self._start_laser()
            except BenchError:
                with suppress(BenchError):
                    self.off()
                raise
        for name in self._shutters:
            self._move(name, True)

    def off(self) -> None:
        self._is_warm = False
        self._bench.laser.set_emission(False)

    def _start_laser(self) -> None:
        """At the power last set, or else the bench file's."""
        bench, laser = self._bench, self._bench.laser
        chosen_w = self._applied(laser.name, "set_power")
        setpoint_w = laser.set_power(
            bench.file.devices[laser.name].setup.power_w if chosen_w is None else chosen_w
        )
        laser.set_emission(True)
        deadline_s = bench.clock.now() + laser.spec.warm_up_s + 1
        while (power_w := bench.ask(laser.read_power)) < (1 - _WARM) * setpoint_w:
            if bench.clock.now() > deadline_s:
                raise BenchError(
                    f"{laser.name}: the power is {power_w:g} W of {setpoint_w:g} W after its warm-up time; "
                    "check its key and interlock"
                )
            bench.clock.sleep(_POLL_S)
        if power_w > _EXCESS * setpoint_w:
            raise SafetyError(
                f"{laser.name}: it gives {power_w:g} W when set to {setpoint_w:g} W, "
                "which would saturate the camera; it is now off. Check its controller"
            )
        self._is_warm = True

    def _move(self, shutter: str, is_open: bool) -> None:
        if self._applied(shutter, "set_open") != is_open:
            self._bench.devices[shutter].set_open(is_open)

    def darken(self) -> None:
        """Block the light until `on`: by a shutter if one will do, which spares the laser a warm-up."""
        bench = self._bench
        # Light leaves the path at a branch, and at the first panel for the reference arm.
        branches = [name for name, part in bench.file.parts_of(Splitter).items() if part.branch]
        forks = {*branches, *bench.names("dmd"), *bench.names("slm")}
        leading = takewhile(lambda name: name not in forks, bench.file.path)
        if not set(leading) & set(self._shutters):
            self.off()
        for name in self._shutters:
            self._move(name, False)

    @contextmanager
    def reference(self, is_open: bool = True) -> Iterator[None]:
        """Open, or close, the reference arm inside the block."""
        if is_open and not self.arms:
            raise InputError(f"the bench {self._bench.file.name!r} has no reference arm")
        before = {name: bool(self._applied(name, "set_open")) for name in self.arms}
        try:
            for name in self.arms:
                self._move(name, is_open)
            yield
        finally:
            for name, was_open in before.items():
                self._move(name, was_open)
