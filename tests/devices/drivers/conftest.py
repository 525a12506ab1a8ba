from contextlib import ExitStack

import numpy as np
import pytest

from hil_devices.clock import VirtualClock, WallClock
from hil_devices.contracts import Frames
from hil_devices.drivers.registry import parse_driver
from hil_devices.kinds.kind import kind_of
from hil_devices.kinds.shipped import KINDS
from hil_sim.emulation.wire.stand_in import stand_in
from hil_sim.emulation.world import World
from hil_sim.layout.routes import Layout

SPECS = {
    "laser": {"max_power_w": 0.1, "warm_up_s": 0.0},
    "shutter": {"travel_s": 0.0},
    "slm": {"shape": (48, 300), "pitch_m": 8e-6},
    "dmd": {"shape": (48, 300), "pitch_m": 8e-6},
    "camera": {"shape": (64, 80), "pitch_m": 8e-6},
    "photodiode": {},
    "meter": {"max_power_w": 0.05},
}

TABLES = {
    "display": {"screen": "HDMI-1"},
    "basler": {"serial": "1"},
    "micromanager": {"adapter": "TUCam", "device": "TUCam"},
    "uvc": {"source": 0},
    "pm100": {"resource": "unused"},
    "cobolt": {"resource": "unused"},
    "shutter": {"resource": "unused", "open": "OPEN", "close": "CLOSE", "query": "STATE?"},
    "manual": {"resource": "unused", "open": "OPEN", "close": "CLOSE", "power_w": 0.01},
    "nidaqmx": {"channel": "Dev1/ai0"},
    "slmsuite": {"device": "meadowlark.Meadowlark"},
}


@pytest.fixture
def emulator():
    """Make an emulator of one kind, on a bench where a laser shines through a panel onto a detector."""

    def make(kind, truth=None, **spec):
        path = ["laser", "shutter", "dmd" if kind in ("dmd", "camera") else "slm"]
        path.append(kind if kind in ("meter", "photodiode") else "camera")
        specs = {name: KINDS[name].spec(**SPECS[name] | (spec if name == kind else {})) for name in path}
        tables = {kind: truth or {}}
        actual = {name: KINDS[name].truth_table()(**tables.get(name, {})) for name in path}
        return World(Layout(532e-9, specs, {}, path), actual, {}, VirtualClock()).devices[kind]

    return make


@pytest.fixture
def connect(skip_if_unavailable):
    """Put an emulator behind a driver's stand-in."""
    with ExitStack() as stack:

        def start(device, driver, **table):
            kind = kind_of(device.spec).name
            options = parse_driver(kind, {"name": driver, **TABLES.get(driver, {}), **table})
            with skip_if_unavailable():
                return stack.enter_context(stand_in(device, options))

        start.stack = stack
        yield start


@pytest.fixture
def drive(connect):
    """Open the real driver of a stand-in, with some options changed, and close it after the test."""

    def open_(connected, **changes):
        options = connected.options.model_copy(update=changes)
        device = connected.driver_class(connected.device.name, connected.device.spec, options, WallClock())
        connect.stack.callback(device.close)
        return device

    return open_


@pytest.fixture
def scripted_camera(emulator):
    """A camera emulator whose next frame is `camera.scene`, cropped and binned."""

    def make(**spec):
        camera = emulator("camera", **spec)
        camera.scene = np.zeros(camera.spec.shape, np.uint16)
        scenes, expose, read, arm = [], camera.expose, camera.read, camera.arm

        def scripted_read(count, timeout_s):
            frames, side = read(count, timeout_s), camera.binning
            whole = np.stack([scenes.pop(0) for _ in range(count)])
            rows, columns = (length // side for length in camera.spec.shape)
            blocks = whole[:, : rows * side, : columns * side].reshape(count, rows, side, columns, side)
            pixels = blocks.sum(axis=(2, 4), dtype=np.uint16)[:, *camera.region.slices]
            return Frames(pixels, frames.counters, frames.times_s, frames.bits)

        camera.expose = lambda: (scenes.append(camera.scene.copy()), expose())
        camera.arm = lambda external=False: (scenes.clear(), arm(external))
        camera.read = scripted_read
        return camera

    return make
