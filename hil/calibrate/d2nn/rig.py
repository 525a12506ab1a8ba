"""The bench's panels and camera as the model sees them: square windows, all the same way up."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hil.bench.bench import Bench
from hil.bench.guards.levels import saturation_error
from hil.bench.patterns import DmdPattern, Pattern, SlmPattern, Step
from hil.calibrate.d2nn.design import chain
from hil.calibrate.exposure import auto_expose
from hil_devices.contracts import Codes, Planes, Region
from hil_devices.errors import BenchError
from hil_models.d2nn.network import Network
from hil_models.d2nn.optics import Optics

_PLANE_FILL = 0.8  # of the camera's full scale, for the brightest single plane
_MOST_OVERRUN = 1.7  # the planes' period over the exposure found, beyond which frames would saturate


@dataclass(frozen=True)
class Mount:
    """Where a window lies on a device, and how mirrors and mounts have turned it over."""

    name: str
    region: Region
    room: tuple[int, int]
    """The size of the whole device."""
    transposed: bool = False
    flipped: tuple[int, ...] = ()
    """The model's axes, -2 for rows and -1 for columns, that run backwards on the device."""

    def to_device(self, window: NDArray) -> NDArray:
        window = np.flip(window, self.flipped)
        return np.ascontiguousarray(window.swapaxes(-2, -1) if self.transposed else window)

    def from_device(self, window: NDArray) -> NDArray:
        return np.flip(window.swapaxes(-2, -1) if self.transposed else window, self.flipped)

    def along_device(self, shift_px: NDArray) -> NDArray:
        """A shift along the model's axes, as rows and columns of the device."""
        signed = shift_px * [-1 if axis in self.flipped else 1 for axis in (-2, -1)]
        return signed[::-1] if self.transposed else signed

    def moved(self, shift_px: NDArray) -> "Mount":
        top, left = (self.region[:2] + self.along_device(shift_px)).astype(int).tolist()
        if (
            min(top, left) < 0
            or top + self.region.height > self.room[0]
            or left + self.region.width > self.room[1]
        ):
            raise BenchError(
                f"{self.name}: the beam is too near its edge for the window; centre it on the beam"
            )
        return replace(self, region=self.region._replace(top=top, left=left))

    def whole(self, window: NDArray) -> NDArray:
        """The full-size image that shows `window`."""
        image = np.zeros(self.room, window.dtype)
        image[self.region.slices] = self.to_device(window)
        return image


@dataclass(frozen=True)
class Rig:
    bench: Bench
    dmd: Mount
    slms: tuple[Mount, ...]
    camera: Mount

    @classmethod
    def nominal(cls, bench: Bench, optics: Optics) -> "Rig":
        """Every window in the middle of its device, or of the camera's `setup.window`."""
        mounts = []
        for name, grid in zip(chain(bench.file), (optics.dmd, *optics.aligned), strict=True):
            setup = bench.file.devices[name].setup
            rows, columns = (side // getattr(setup, "binning", 1) for side in bench.devices[name].spec.shape)
            top, left, height, width = getattr(setup, "window", None) or (0, 0, rows, columns)
            middle = Mount(name, Region.centred(grid.shape, (height, width)), (rows, columns))
            mounts.append(middle.moved(np.array([top, left])))
        return cls(bench, mounts[0], tuple(mounts[1:-1]), mounts[-1])

    @property
    def aligned(self) -> tuple[Mount, ...]:
        """What is aligned to the DMD: each SLM, then the camera."""
        return *self.slms, self.camera

    def realigned(self, mounts: Sequence[Mount]) -> "Rig":
        return replace(self, slms=tuple(mounts[:-1]), camera=mounts[-1])

    def masks(self, codes: Sequence[Codes]) -> list[Pattern]:
        pairs = zip(self.slms, codes, strict=True)
        return [SlmPattern(slm.to_device(window), slm.region, slm.name) for slm, window in pairs]

    def mirrors(self, planes: Planes, durations_s: Sequence[float] = ()) -> DmdPattern:
        """Planes [plane, row, column]. A single one needs no duration."""
        held_s = [max(1e-3, self.bench.devices[self.dmd.name].spec.min_plane_s)]
        return DmdPattern(self.dmd.to_device(planes), durations_s or held_s, self.dmd.region, self.dmd.name)

    def expose_for(self, steps: Sequence[Step], fill: float) -> float:
        """Open the camera's window, and expose so that the brightest of `steps` reaches `fill`."""
        self.bench.set_view(self.camera.name, region=self.camera.region)
        return auto_expose(self.bench, steps, self.camera.name, fill)

    def frames(
        self, steps: Iterable[Step], label: str | None = None, count: int | None = None
    ) -> Iterator[NDArray[np.float32]]:
        """Blocks of frames, with the dark frame subtracted, and turned the model's way up."""
        dark = self.bench.dark(self.camera.name)
        for block in self.bench.acquire(steps, self.camera.name, label=label, count=count):
            yield self.camera.from_device(block.pixels - dark)


class Classifier:
    """A network on a rig, with the planes timed so that its brightest outputs stay clear of saturation."""

    def __init__(self, rig: Rig, network: Network, durations_s: Sequence[float]) -> None:
        self._rig, self._network, self._durations_s = rig, network, durations_s

    @classmethod
    def timed(cls, rig: Rig, network: Network, samples: NDArray[np.uint8]) -> "Classifier":
        """Lights the bench, and finds the planes' times and the exposure from some sample images."""
        bench, encoding = rig.bench, network.encoding
        bench.show(rig.masks(network.codes()))
        brightest_images = samples[np.argsort(network.energies(samples).max(1) * samples.sum((1, 2)))[-4:]]
        # A single plane can be held for any exposure, and stands in for the image's brightness.
        planes = encoding.planes(brightest_images, network.optics.dmd.shape)[:, [0, -1]]
        exposure_s = rig.expose_for(
            [rig.mirrors(plane[None]) for pair in planes for plane in pair], _PLANE_FILL
        )
        weights = encoding.weights() / encoding.weights().min()
        shortest_s = bench.devices[rig.dmd.name].spec.min_plane_s
        unit_s = round(exposure_s / weights.sum(), 5)  # a controller counts whole microseconds
        durations_s = (max(unit_s, shortest_s) * weights).tolist()
        # Show a trial pattern to learn the period that the DMD really plays, which the exposure must match:
        # on a video port it is always one video frame. The trial also becomes the sentinel. Its planes are
        # made to differ, because equal planes would give the same frame however wrongly they were timed.
        unlike = np.resize(planes[:, -1], (len(weights), *planes.shape[2:]))
        unlike[:-1:2] = unlike[:-1:2].swapaxes(1, 2)
        trial = rig.mirrors(unlike, durations_s)
        bench.sender.show(trial)
        period_s = bench.state.showing[rig.dmd.name].period_s
        if period_s > _MOST_OVERRUN * exposure_s:
            raise saturation_error(
                bench.lighting, rig.camera.name, f"{rig.dmd.name} needs {period_s:g} s for its planes"
            )
        bench.set_view(rig.camera.name, exposure_s=period_s * max(1, round(exposure_s / period_s)))
        bench.sentinel.watch(trial, rig.camera.name)
        return cls(rig, network, durations_s)

    def frames(self, images: NDArray[np.uint8], label: str | None = None) -> Iterator[NDArray[np.float32]]:
        self._rig.bench.show(self._rig.masks(self._network.codes()))
        return self._rig.frames(map(self._pattern, images), label, len(images))

    def energies(self, images: NDArray[np.uint8], label: str | None = None) -> NDArray[np.float32]:
        return np.concatenate([self._network.readout.energies(block) for block in self.frames(images, label)])

    def _pattern(self, image: NDArray[np.uint8]) -> DmdPattern:
        planes = self._network.encoding.planes(image[None], self._network.optics.dmd.shape)[0]
        return self._rig.mirrors(planes, self._durations_s)
