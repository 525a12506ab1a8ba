"""The one module that turns a bench file into emulators or drivers."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hil.bench.bench import Bench
from hil.bench.lighting import left_on_warning
from hil.bench.safety.ceiling import GuardedHandLaser, GuardedLaser, GuardedShutter
from hil.bench.safety.lock import locked
from hil.bench.safety.session import Openers, Session
from hil.bench.safety.shutdown import dark_on_signals, is_hazard
from hil.bench.safety.watchdog import Watchdog
from hil.bench.waits import counting_sleeps
from hil.benchfile import BenchFile, load_bench
from hil.benchfile.loading import Overrides, modules_beside
from hil.benchfile.validation import choose
from hil.procedures.steps import measure_fact
from hil.runs.emulators import BEHIND, sealed
from hil.runs.verdict import run_on
from hil_devices.clock import Clock, VirtualClock, WallClock
from hil_devices.drivers.by_hand import HandLaser
from hil_devices.drivers.registry import open_driver
from hil_devices.errors import InputError
from hil_devices.kinds.laser import is_by_hand

if TYPE_CHECKING:
    from hil_sim.emulation.world import World

TARGETS = ("sim", "wire", "hardware")


@contextmanager
def open_bench(
    bench: str | Path | BenchFile,
    target: str = "sim",
    *,
    seed: int = 0,
    overrides: Overrides = (),
    compute: str = "cpu",
    allow_emission: bool = False,
    allow_absent: bool = False,
) -> Iterator[Bench]:
    """Open a preset or a bench file on a target, and leave it dark and closed afterwards.

    A laser that is switched by hand stays on. On `hardware`, standard error says so if nothing blocks it.

    Args:
        allow_emission: On `hardware`, the laser emits only with this.
        allow_absent: Go on, in the dark, without the devices that fail to open.
    """
    file = load_bench(bench, overrides)
    choose(dict.fromkeys(TARGETS), target, "the target")
    check_compute(compute)
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    clock = VirtualClock() if target == "sim" else WallClock()
    session, watchdog = Session(file.layout.specs), None

    def objection() -> str | None:
        if target == "hardware" and not allow_emission:
            return "make the beam path safe, then run again with --allow-emission"
        if absent := session.absent():
            return f"{', '.join(device.name for device in absent)} did not open"
        if watchdog and not watchdog.is_alive():
            return "the watchdog has died, so a killed run would leave the light on; start again"
        return None

    with modules_beside(file), ExitStack() as stack:
        if target == "hardware":
            if warning := left_on_warning(file):
                stack.callback(print, warning, file=sys.stderr)
            openers, watchdog = _hardware(file, clock, session, stack)
        else:
            from hil.runs.emulation import build_world

            world = build_world(file, clock, seed, compute)
            openers = _emulated(file, world, stack if target == "wire" else None)
        if target != "sim":
            # On the wire, a signal may interrupt a stand-in that the laser's own would then wait for.
            stack.enter_context(dark_on_signals(session.devices.values() if target == "hardware" else []))
        stack.enter_context(session.opened({**openers, **_by_hand(file)}))
        if not allow_absent:
            session.require_all()
        devices = {name: session.devices[name] for name in file.devices}
        for name in file.names("laser"):
            guard = GuardedHandLaser if is_by_hand(devices[name].spec) else GuardedLaser
            devices[name] = guard(devices[name], file, objection, lambda: opened)
        for name in file.names("shutter"):
            devices[name] = GuardedShutter(devices[name], [devices[laser] for laser in file.names("laser")])
        opened = Bench(file, devices, clock, target, run_on, measure_fact, seed, compute)
        if target != "hardware":
            BEHIND[opened] = world.devices
        if target == "sim":
            stack.enter_context(counting_sleeps(clock, lambda: opened.state.caller))
        yield opened
    if target != "hardware" and (unmet := world.withdraw_faults()):
        raise InputError(
            f"the fault {', '.join(unmet)} never struck: only {world.frames} frames were taken. "
            "Give it an earlier frame"
        )


def check_compute(compute: str) -> None:
    if compute != "cpu":
        import torch

        gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
        if compute not in (known := ["cpu", *(["cuda"] if gpus else []), *gpus]):
            raise InputError(f"torch cannot compute on {compute!r} here: choose from {', '.join(known)}")


def _by_hand(file: BenchFile) -> Openers:
    return {
        name: partial(HandLaser, name, entry.spec, entry.setup.power_w)
        for name, entry in file.devices.items()
        if is_by_hand(entry.spec)
    }


def _emulated(file: BenchFile, world: "World", wire: ExitStack | None) -> Openers:
    """The emulators themselves, or with `wire` the drivers of stand-ins that it keeps running."""
    from hil_sim.emulation.wire.stand_in import Shared, stand_in

    emulators, clock = world.devices, world.clock
    if wire is None:
        return {name: partial(sealed, emulator) for name, emulator in emulators.items()}
    lock = threading.RLock()
    return {
        name: partial(wire.enter_context(stand_in(Shared(emulators[name], lock), entry.driver)).open, clock)
        for name, entry in file.devices.items()
        if not is_by_hand(entry.spec)
    }


def _hardware(file: BenchFile, clock: Clock, session: Session, stack: ExitStack) -> tuple[Openers, Watchdog]:
    if file.faults:
        raise InputError("faults are injected into emulators, so they need the target sim or wire")
    specs = {name: spec for name, spec in file.layout.specs.items() if not is_by_hand(spec)}
    drivers = {name: entry.driver for name, entry in file.devices.items() if entry.driver}
    if missing := [f"devices.{name}.driver" for name in specs if name not in drivers]:
        raise InputError(f"the target hardware needs {', '.join(missing)}")
    if file.is_preset:
        raise InputError(
            f"the addresses in the preset {file.name!r} are only examples: write a file with `hil init`, "
            "and put in your own"
        )
    stack.enter_context(locked(drivers))
    watchdog = Watchdog({name: (spec, drivers[name]) for name, spec in specs.items() if is_hazard(spec)})
    stack.callback(lambda: watchdog.release(session.left_dark))
    return {name: partial(open_driver, name, specs[name], drivers[name], clock) for name in specs}, watchdog
