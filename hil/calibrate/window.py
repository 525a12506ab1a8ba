"""Giving a camera a stored window, and checking that its window lies where it says."""

import numpy as np

from hil.bench.bench import Bench
from hil.bench.guards.diagnosis import change
from hil.bench.ports import Window
from hil_devices.contracts import Region
from hil_devices.errors import BenchError

_MOST_CHANGE = 0.6  # between the two frames once they are aligned; unrelated ones give about 1.4


def look(bench: Bench, window: Window, exposure_s: float) -> None:
    """Give the first camera a window and an exposure that calibration found."""
    camera = bench.camera
    # The camera may have rounded its shortest or longest exposure to just outside its range.
    exposure_s = float(np.clip(exposure_s, *camera.spec.exposure_range_s))
    bench.set_view(
        region=Region(*window), binning=bench.file.devices[camera.name].setup.binning, exposure_s=exposure_s
    )


def check_window_moves(bench: Bench, camera: str) -> None:
    """Move the window, and check that the image moves the other way. It must be lit and have detail."""
    region, step = bench.view(camera).region, 4
    if min(region.top, region.left) >= step:
        (here,) = bench.measure([()], camera)
        with bench.keeping_view(camera):
            bench.set_view(camera, region=region._replace(top=region.top - step, left=region.left - step))
            (there,) = bench.measure([()], camera)
        if change(here[:-step, :-step], there[step:, step:]) > min(change(here, there), _MOST_CHANGE):
            raise BenchError(
                f"{camera}: the image does not follow when the window is moved, so the window is shifted or "
                "an axis is flipped; turn off the camera's own mirroring and centring"
            )
