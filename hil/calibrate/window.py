"""A check that a camera's window lies where it says."""

from hil.bench.bench import Bench
from hil.bench.guards.diagnosis import change
from hil_devices.errors import BenchError

_MOST_CHANGE = 0.6  # between the two frames once they are aligned; unrelated ones give about 1.4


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
