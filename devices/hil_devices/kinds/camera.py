"""A monochrome camera."""

from typing import Annotated, Protocol

from pydantic import Field

from hil_devices.checks import check_range, check_region
from hil_devices.contracts import Detector, Region
from hil_devices.errors import DeviceError
from hil_devices.kinds.conformance import check_detector, check_exposures, corner, expect, refuses
from hil_devices.kinds.kind import DetectorSetup, Kind
from hil_devices.marks import setting
from hil_devices.settings import (
    Count,
    Delay,
    Electrons,
    Exposure,
    Fraction,
    PixelPitch,
    Settings,
    Side,
    Whole,
)

MAX_BINNING = 8


class CameraSpec(Settings):
    """A monochrome camera."""

    shape: tuple[Side, Side]
    """Rows and columns of the sensor."""
    pitch_m: PixelPitch
    """Distance between pixel centres."""
    bits: Annotated[int, Field(strict=True, ge=8, le=16)] = 12
    """Real bits in a pixel."""
    quantum_efficiency: Annotated[Fraction, Field(ge=1e-6)] = 0.7
    """Electrons per photon."""
    read_noise_e: Annotated[Electrons, Field(le=1e6)] = 7.0
    """Temporal dark noise, rms."""
    well_e: Annotated[Electrons, Field(ge=1)] = 32000.0
    """Electrons at saturation."""
    exposure_range_s: tuple[Exposure, Exposure] = (20e-6, 10.0)
    """Shortest and longest exposure."""
    line_time_s: Annotated[Delay, Field(le=0.1)] = 20e-6
    """Read-out time of one row."""


class CameraSetup(DetectorSetup):
    window: tuple[Whole, Whole, Side, Side] | None = None
    """Top, left, height and width to look within, in binned pixels. By default, the whole sensor."""
    binning: Annotated[Count, Field(le=MAX_BINNING)] = 1
    """Sensor pixels summed along each side of a pixel."""

    def search_window(self, spec: CameraSpec) -> Region:
        return Region(*(self.window or (0, 0, *(side // self.binning for side in spec.shape))))


class Camera(Detector, Protocol):
    spec: CameraSpec

    @setting
    def set_window(self, region: Region, binning: int = 1) -> Region:
        """Read only `region`, given in binned pixels. Binning sums `binning`² pixels. Disarms."""


def check_window(device: str, spec: CameraSpec, region: Region, binning: int) -> None:
    check_range(device, "binning", binning, 1, MAX_BINNING)
    check_region(device, region, (spec.shape[0] // binning, spec.shape[1] // binning))


def _check(key: str, spec: CameraSpec, setup: CameraSetup) -> None:
    check_window(f"{key}.setup.window", spec, Region(*(setup.window or (0, 0, 1, 1))), setup.binning)


def _conforms(camera: Camera) -> None:
    check_exposures(camera)
    region = corner(camera.spec.shape)
    refuses(camera, "a window off the sensor", camera.set_window, region._replace(height=6))
    refuses(camera, "a binned window off the sensor", camera.set_window, region, 2)
    for window, binning in ((region, 1), (Region(1, 3, 7, 5), 2)):
        expect(camera.set_window(window, binning) == window, "an odd window is applied as it was asked")
        refuses(camera, "a trigger before arm()", camera.trigger, error=DeviceError)
        check_detector(camera, window.shape)


CAMERA = Kind(
    "camera",
    CameraSpec,
    Camera,
    "hil_sim.emulation.emulators.camera:CameraEmulator",
    _conforms,
    truth="hil_sim.emulation.truth:CameraTruth",
    setup=CameraSetup,
    check=_check,
    ends_path=True,
    models={
        "basler-aca1920-40um": CameraSpec(shape=(1216, 1936), pitch_m=5.86e-6),
        "tucsen-fl20bw": CameraSpec(
            shape=(3648, 5472),
            pitch_m=2.4e-6,
            quantum_efficiency=0.84,
            read_noise_e=1.0,
            well_e=15000.0,
            line_time_s=17e-6,
        ),
    },
    wire_driver={"name": "micromanager", "adapter": "any", "device": "any"},
)
