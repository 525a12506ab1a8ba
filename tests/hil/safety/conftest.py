import threading
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import tomli_w

from hil.benchfile import load_bench
from hil.runs.emulation import build_world
from hil_devices.clock import WallClock
from hil_devices.kinds.laser import is_by_hand
from hil_sim.emulation.wire.stand_in import Shared, stand_in

LIGHTS = """
format = 1
wavelength_m = 532e-9
devices.laser = { model = "cobolt-04-01", warm_up_s = 0.0 }
devices.shutter = { model = "shutter" }
devices.meter = { model = "thorlabs-pm100d" }
optics.path = ["laser", "shutter", "meter"]
"""


def scan_continuously(panel, stopped):
    """Another process drives the screen, so watch it as a real panel would."""
    shown = None
    while not stopped.wait(0.005):
        if not np.array_equal(shown, pixels := panel.pixels.copy()):
            shown = pixels
            panel.scan_out()


@pytest.fixture
def loopback(tmp_path, skip_if_unavailable):
    """Write `lab.toml`: a bench whose drivers' addresses all lead to stand-ins that this test runs."""
    with ExitStack() as stack:

        def start(source):
            file = load_bench(source)
            emulators, lock = build_world(file, WallClock()).devices, threading.RLock()
            table, instruments = dict(file.table), {}
            for name, entry in file.devices.items():
                if is_by_hand(entry.spec):
                    continue
                with skip_if_unavailable():
                    connected = stack.enter_context(stand_in(Shared(emulators[name], lock), entry.driver))
                table["devices"][name]["driver"] = connected.options.model_dump(exclude_none=True)
                instruments[name] = connected.instrument
                if connected.options.name == "display":
                    stopped = threading.Event()
                    scanner = threading.Thread(target=scan_continuously, args=(connected.instrument, stopped))
                    scanner.start()
                    stack.callback(scanner.join)
                    stack.callback(stopped.set)
            path = tmp_path / "lab.toml"
            path.write_text(tomli_w.dumps(table), encoding="utf-8")
            return SimpleNamespace(path=path, instruments=instruments, **emulators)

        yield start


@pytest.fixture
def lights(tmp_path, loopback):
    """A laser, a shutter and a meter on loopback sockets."""
    source = tmp_path / "lights.toml"
    source.write_text(LIGHTS, encoding="utf-8")
    return loopback(source)
