"""Saturated and dark frames."""

from hil.bench.darkness import Darkness
from hil.bench.lighting import Lighting
from hil_devices.contracts import Frames
from hil_devices.errors import BenchError

_BURST = 10  # how many frames' allowance of saturated pixels one frame, or one short block, may use


def check_saturation(lighting: Lighting, camera: str, frames: Frames, dark: Darkness, allowed: float) -> None:
    """`allowed` is the share of pixels that may saturate on average. One frame may have ten times that."""
    if frames.pixels.max() >= dark.top:
        clipped = ((frames.pixels >= dark.top) & dark.sound).reshape(len(frames), -1).sum(axis=1)
        if max(clipped.sum() / max(len(clipped), _BURST), clipped.max() / _BURST) > allowed * dark.mean.size:
            raise saturation_error(lighting, camera, f"{clipped.max()} pixels of a frame read {dark.top}")


def saturation_error(lighting: Lighting, camera: str, evidence: str) -> BenchError:
    cause = lighting.laser_fault() or "The light is too bright: lower the laser's power or add an attenuator"
    return BenchError(f"{camera}: saturated frames: {evidence}. {cause}")


def darkness_error(lighting: Lighting, camera: str) -> BenchError:
    cause = lighting.cause("look for a closed shutter, a cap or a misaligned beam")
    return BenchError(f"{camera}: dark frames: no pixel is clear of the dark level. {cause}")
