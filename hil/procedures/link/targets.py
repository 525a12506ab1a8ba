"""Images laid over the light on a camera."""

import cv2
import numpy as np
from numpy.typing import NDArray

from hil.bench.ports import OutputPort

IMAGE_SPAN = 0.7
"""An image's longer side over the light's diameter: the largest square that fits."""


def on_core(light: OutputPort, images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Images [image, row, column] as intensities from 0 to 1 in the camera's window."""
    span_px = IMAGE_SPAN * light.width_px
    placed = np.zeros((len(images), *light.core.shape), np.float32)
    for image, canvas in zip(images, placed, strict=True):
        if (shrink := span_px / max(image.shape)) < 1:
            size = [max(1, round(side * shrink)) for side in image.shape[::-1]]
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        zoom = span_px / max(image.shape)
        row, column = np.array(light.centre_px) - zoom * (np.array(image.shape) - 1) / 2
        place = np.array([[zoom, 0, column], [0, zoom, row]])
        canvas[:] = cv2.warpAffine(image.astype(np.float32) / 255, place, canvas.shape[::-1])
    return placed
