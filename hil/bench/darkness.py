"""What a camera reads without light, and what therefore counts as light."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from hil_devices.contracts import Frames
from hil_devices.errors import BenchError

DARK_LEVEL = 0.004
"""Share of the full scale below which a pixel is taken as unlit."""
_NOISE_SIGMAS = 8  # beyond the largest draw of a 20-megapixel frame, and its dark frame's own noise
_HOT_LEVEL = 0.004  # of the full scale, above the other pixels
_MOST_DARK = 0.9
_CLIPPED_RMS = 0.584  # of normal noise whose lower half is cut off


@dataclass(frozen=True)
class Darkness:
    """What a detector reads without light, at one setting."""

    mean: NDArray[np.float32]
    sound: NDArray[np.bool_]
    """False for hot pixels. They are told by the dark frame, not by their size, which a focus can share."""
    top: int
    """The count at saturation."""
    room: float
    """Counts between the dark level and saturation."""
    noise: float
    """A pixel's rms noise, in counts."""

    @property
    def faintest(self) -> float:
        """The least signal in one pixel that noise does not explain."""
        return max(DARK_LEVEL * self.top, _NOISE_SIGMAS * self.noise)

    @classmethod
    def of(cls, camera: str, frames: Frames) -> "Darkness":
        shape, top = frames.pixels.shape[1:], 2**frames.bits - 1
        pixels = _as_images(frames.pixels)
        mean = pixels.mean(axis=0, dtype=np.float32)
        sample = np.s_[..., :: 1 + len(mean) // 64, :]
        level = float(np.median(mean[sample]))
        if level > _MOST_DARK * top:
            raise BenchError(
                f"{camera}: the dark frame is saturated: it reads {level:.0f} of {top} with the light off. "
                "Shield the camera from the room's light, and check its black level and the shutter"
            )
        noise = noise_of(pixels[sample])
        # Stray light can be uneven, so a hot pixel is one that stands above its own neighbours.
        sound = mean - cv2.medianBlur(mean, 3) <= max(_HOT_LEVEL * top, _NOISE_SIGMAS * noise)
        return cls(mean.reshape(shape), (sound & (mean < top)).reshape(shape), top, top - level, noise)

    def signal(self, pixels: NDArray) -> NDArray[np.float32]:
        """Frames [..., row, column] less the dark frame, with hot pixels at 0."""
        return (pixels - self.mean) * self.sound

    def totals(self, pixels: NDArray) -> NDArray[np.float64]:
        """The light in each of some frames, in counts."""
        return np.array([cv2.sumElems(frame)[0] for frame in _as_images(pixels)]) - self.mean.sum(dtype=float)

    def is_lit(self, frame: NDArray) -> bool:
        if frame.ndim < 2:
            return bool(self.signal(frame).max() > self.faintest)
        middle = slice(max(0, len(frame) // 2 - 4), len(frame) // 2 + 4)  # usually enough, and far quicker
        if ((frame[middle] - self.mean[middle]) * self.sound[middle]).max() > self.faintest:
            return True
        signal = self.signal(frame)
        return signal.max() > self.faintest or brightest_patch(signal) > DARK_LEVEL * self.top


def noise_of(repeats: NDArray) -> float:
    """A pixel's rms noise over frames of one scene, with the half that a black level of 0 cuts off."""
    noise = float(np.sqrt(repeats.var(axis=0, ddof=1).mean()))
    return noise if np.mean(repeats == 0) < 0.4 else noise / _CLIPPED_RMS


def _as_images(pixels: NDArray) -> NDArray:
    """A photodiode's frames as images of one pixel, and a line sensor's as images of one row."""
    return pixels.reshape(len(pixels), *(1, 1, *pixels.shape[1:])[-2:])


def brightest_patch(image: NDArray) -> float:
    """The peak of an image's 3×3 median, which finds faint light that is spread over many pixels."""
    return float(cv2.medianBlur(image.astype(np.float32), 3).max())
