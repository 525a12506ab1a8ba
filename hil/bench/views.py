"""The window and the exposure of each detector."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from hil.bench.state import BenchState
from hil_devices.contracts import Region
from hil_devices.errors import InputError

_ONE_PIXEL = Region(0, 0, 1, 1)


@dataclass(frozen=True)
class View:
    """A detector's settings, as it applied them."""

    region: Region
    binning: int
    exposure_s: float


class Views:
    def __init__(self, state: BenchState) -> None:
        self._state = state

    def get(self, camera: str | None = None) -> View:
        """A camera's present settings. At first they are the bench file's."""
        name = self._state.file.detector(camera)
        device, setup, state = self._state.devices[name], self._state.file.devices[name].setup, self._state
        has_window = "set_window" in state.marks[name]
        if has_window and state.applied(name, "set_window") is None:
            first = setup.search_window(device.spec), setup.binning
            device.set_window(*state.last_applied(name, "set_window") or first)
        if state.applied(name, "set_exposure") is None:
            device.set_exposure(state.last_applied(name, "set_exposure") or setup.exposure_s)
        region, binning = state.applied(name, "set_window") if has_window else (_ONE_PIXEL, 1)
        return View(region, binning, state.applied(name, "set_exposure"))

    def set(
        self,
        camera: str | None = None,
        *,
        region: Region | None = None,
        binning: int | None = None,
        exposure_s: float | None = None,
    ) -> View:
        """Change some of a camera's settings, and return what it applied."""
        name, old = self._state.file.detector(camera), self.get(camera)
        binning = binning or old.binning
        region = Region(*(region or (edge * old.binning // binning for edge in old.region)))
        if (region, binning) != (old.region, old.binning):
            if "set_window" not in self._state.marks[name]:
                raise InputError(f"{name} has no pixels, so it has no region or binning")
            self._state.devices[name].set_window(region, binning)
        if exposure_s not in (None, old.exposure_s):
            self._state.devices[name].set_exposure(exposure_s)
        return self.get(name)

    @contextmanager
    def keeping(self, camera: str | None = None) -> Iterator[None]:
        """Put the camera's settings back afterwards."""
        old = self.get(camera)
        try:
            yield
        finally:
            self.set(camera, region=old.region, binning=old.binning, exposure_s=old.exposure_s)
