"""Turning the light on and off: the laser, the shutters and the reference arm."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from devices.errors import BenchError, InputError, SafetyError
from sim.parts import Reference

if TYPE_CHECKING:
    from hil.bench import Bench

_WARM = 0.02
_EXCESS = 1.2
_POLL_S = 0.1


class Lighting:
    def __init__(self, bench: "Bench") -> None:
        self._bench = bench
        self.arms = [part.shutter for part in bench.file.parts_of(Reference).values()]
        """The shutters of the reference arms."""
        self._shutters = [name for name in bench.names("shutter") if name not in self.arms]
        self._is_open: dict[str, bool] = {}
        self.setpoint_w: float | None = None
        """The laser's power while it should be emitting."""

    def on(self) -> None:
        """Start the laser, wait for its power and open the shutters, as far as that is still to do."""
        for name in self.arms:
            self._move(name, self._is_open.get(name, False))
        if self.setpoint_w is None:
            self._start_laser()
        for name in self._shutters:
            self._move(name, True)

    def off(self) -> None:
        self.setpoint_w = None
        self._bench.laser.set_emission(False)

    def _start_laser(self) -> None:
        bench, laser = self._bench, self._bench.laser
        setpoint_w = laser.set_power(bench.file.devices[laser.name].setup.power_w)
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
            self.off()
            raise SafetyError(
                f"{laser.name}: it gives {power_w:g} W when set to {setpoint_w:g} W, "
                "which would saturate the camera; it is now off. Check its controller"
            )
        self.setpoint_w = setpoint_w

    def _move(self, shutter: str, is_open: bool) -> None:
        if self._is_open.get(shutter) != is_open:
            self._is_open[shutter] = self._bench.devices[shutter].set_open(is_open)

    def darken(self) -> None:
        """Block the light until `on`: by the shutters if there are any, which spares the laser a warm-up."""
        if not self._shutters:
            self.off()
        for name in self._shutters:
            self._move(name, False)

    @contextmanager
    def reference(self, is_open: bool = True) -> Iterator[None]:
        """Open, or close, the reference arm inside the block."""
        if is_open and not self.arms:
            raise InputError(f"the bench {self._bench.file.name!r} has no reference arm")
        before = {name: self._is_open.get(name, False) for name in self.arms}
        try:
            for name in self.arms:
                self._move(name, is_open)
            yield
        finally:
            for name, was_open in before.items():
                self._move(name, was_open)
