"""Writes every command, reply and frame of a run as it goes."""

import platform
import sys
from collections.abc import Mapping
from datetime import datetime
from importlib import metadata
from typing import Any

from hil.bench.bench import Bench
from hil.benchfile import BenchFile
from hil.procedures.steps import measure_fact
from hil.runs.records.commands import CLOCK, Call, Handler, relayed, whole
from hil.runs.records.store import RecordWriter
from hil.runs.verdict import run_on
from hil_devices.contracts import Frames
from hil_devices.errors import DeviceError, HilError
from hil_devices.kinds.kind import kind_of
from hil_devices.marks import marks_of

_PACKAGES = ("optics-hil", "numpy", "scipy", "torch", "opencv-python-headless", "h5py")


class Recorder:
    def __init__(self, writer: RecordWriter, live: Handler) -> None:
        self._writer, self._live = writer, live

    def __call__(self, call: Call) -> Any:
        command = call.as_command()  # first, so that nothing delays the clock reading that follows a pattern
        try:
            reply = self._live(call)
        except HilError as error:
            self._writer.add(command, {"error": type(error).__name__, "message": str(error)})
            raise
        self._writer.add(command, reply if isinstance(reply, Frames) else whole(reply))
        # Only after a reading or a move: elsewhere, a wait for the disk would upset the timing.
        if call.mark.lasts or (isinstance(reply, Frames) and len(reply) > 1):
            self._writer.commit()
        elif call.mark.role == "reading" and call.device != CLOCK:
            self._writer.commit_soon()
        return reply


def sender(bench: Bench) -> Handler:
    """Sends each call to an open bench's devices."""
    targets = {**bench.devices, CLOCK: bench.clock}
    return lambda call: call.on(targets)


def bench_over(handle: Handler, file: BenchFile, header: Mapping[str, Any], live: Bench | None) -> Bench:
    """A bench on which a scenario's calls go to `handle`."""
    specs = {name: entry.spec for name, entry in file.devices.items()}
    devices, clock = relayed(specs, header["sequencers"], handle)
    bench = Bench(
        file, devices, clock, header["target"], run_on, measure_fact, header["seed"], header["compute"]
    )
    if live:
        bench.on_progress, bench.on_result = live.on_progress, live.on_result
        bench.lighting.turning_on = live.lighting.turning_on  # the laser's guard asks the live bench
    return bench


def describe_run(live: Bench, file: BenchFile, scenario: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """A record's header: all that is needed to run it again, and to tell later what it ran on."""
    return {
        "scenario": scenario,
        "options": options,
        "bench": {"name": file.name, "folder": str(file.folder), "table": file.table},
        "target": live.target,
        "seed": live.seed,
        "compute": live.compute,
        "started": datetime.now().astimezone().isoformat(timespec="seconds"),
        "identities": identities(live),
        "sequencers": [name for name, device in live.devices.items() if _keeps_optional(device)],
        "versions": {"python": platform.python_version(), "platform": sys.platform, **package_versions()},
    }


def _keeps_optional(device: Any) -> bool:
    methods = [method for contract in kind_of(device.spec).optional for method in marks_of(contract)]
    return bool(methods) and all(hasattr(device, method) for method in methods)


def identities(live: Bench) -> dict[str, str | None]:
    """None for a device that does not answer: the run itself will then say why."""
    found: dict[str, str | None] = {}
    for name, device in live.devices.items():
        try:
            found[name] = device.identify()
        except DeviceError:
            found[name] = None
    return found


def package_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in _PACKAGES if any(metadata.distributions(name=name))}
