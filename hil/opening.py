"""The one module that turns a bench file into emulators or drivers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from devices.clock import VirtualClock
from devices.errors import InputError
from hil.bench import Bench
from hil.benchfile import BenchFile, load_bench
from hil.benchfile.loading import Overrides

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
) -> Iterator[Bench]:
    """Open a preset or a bench file on a target, and leave it dark and closed afterwards."""
    file = load_bench(bench, overrides)
    if target != "sim":
        raise InputError(f"the target {target!r} is unknown")
    from hil.emulation import build_world

    clock = VirtualClock()
    devices = build_world(file, clock, seed, compute).devices
    with ExitStack() as stack:
        for device in reversed(devices.values()):
            stack.callback(device.close)
        opened = Bench(file, devices, clock, target, seed, compute)
        opened.reopen = lambda changes: open_bench(file, seed=seed, overrides=changes, compute=compute)
        yield opened
