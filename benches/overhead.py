"""The harness's own time for one software-stepped frame: a 512×512 pattern and a 256×256 frame.

The devices do no work, but keep the real drivers' checks and camera thread. Guards and hashing are on.

    python benches/overhead.py [--frames N]
"""

import argparse
import time
from itertools import cycle

import numpy as np

from hil.bench.bench import Bench
from hil.bench.patterns import SlmPattern
from hil.procedures.steps import measure_fact
from hil.runs.opening import open_bench
from hil.runs.verdict import run_on
from hil_devices.clock import WallClock
from hil_devices.contracts import Region
from hil_devices.drivers.camera import CameraDriver
from hil_devices.drivers.options import DriverOptions
from hil_devices.kinds.slm import check_codes

PATTERN, FRAME = (512, 512), (256, 256)
OVERRIDES = {
    "devices.slm.shape": [1200, 1920],
    "devices.slm.setup.settle_s": 0.0,
    "devices.camera.shape": list(FRAME),
    "devices.laser.emulator.warm_up_s": 0.0,
}


class InstantSlm:
    def __init__(self, spec):
        self.name, self.spec = "slm", spec

    def show(self, codes, region):
        check_codes(self.name, self.spec, codes, region)


class InstantCamera(CameraDriver):
    def _open(self):
        noise = np.random.default_rng(0).integers(8, size=(7, *FRAME), dtype=np.uint16)
        self.dark, self.lit = cycle(noise), cycle(noise * 200)
        self.scene = self.dark

    def _identify(self):
        return "instant"

    def _set_exposure(self, exposure_s):
        return exposure_s

    def _snap(self):
        return next(self.scene)

    def _close(self):
        pass


def milliseconds_a_frame(bench, make_step, frames):
    """Wall and CPU time of the best of three runs."""
    runs = []
    for _ in range(3):
        began = np.array([time.perf_counter(), time.process_time()])
        for _block in bench.acquire(make_step(index) for index in range(frames)):
            pass
        runs.append(tuple(([time.perf_counter(), time.process_time()] - began) / frames * 1e3))
    return min(runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--frames", type=int, default=1000)
    frames = parser.parse_args().frames
    with open_bench("fibre-small", overrides=OVERRIDES) as emulated:
        clock = WallClock()
        camera = InstantCamera("camera", emulated.camera.spec, DriverOptions(name="instant"), clock)
        devices = {**emulated.devices, "slm": InstantSlm(emulated.slm.spec), "camera": camera}
        bench = Bench(emulated.file, devices, clock, "wire", run_on, measure_fact)
        bench.dark()
        camera.scene = camera.lit
        rng, region = np.random.default_rng(0), Region.centred(PATTERN, emulated.slm.spec.shape)
        codes = rng.integers(256, size=(16, *PATTERN), dtype=np.uint8)
        phases = rng.uniform(0, 2 * np.pi, (16, *PATTERN)).astype(np.float32)
        cases = {
            "given codes": lambda index: SlmPattern(codes[index % 16], region),
            "given phases, encoded for each frame": lambda index: bench.phase_pattern(phases[index % 16]),
        }
        for label, make_step in cases.items():
            wall_ms, cpu_ms = milliseconds_a_frame(bench, make_step, frames)
            print(f"{label}: {wall_ms:.3f} ms a frame ({cpu_ms:.3f} ms of CPU); the goal is 1 ms")
        camera.close()


if __name__ == "__main__":
    main()
