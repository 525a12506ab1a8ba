"""Exhibits as PNG data addresses."""

import base64
import io

import cv2
import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from numpy.typing import NDArray

from hil.results.outcome import Curves

_MAX_SIDE_PX = 512


def image(values: NDArray, colour_map: str) -> str:
    values = np.nan_to_num(np.asarray(values))
    if np.iscomplexobj(values):
        brightness = np.abs(values) / (np.quantile(np.abs(values), 0.99) or 1)
        hue = np.angle(values) / (2 * np.pi) % 1
        rgb = (255 * hsv_to_rgb(np.stack([hue, np.full_like(hue, 0.8), brightness.clip(0, 1)], -1))).astype(
            np.uint8
        )
    else:
        values = values.astype(np.float32)
        rgb = matplotlib.colormaps[colour_map]((values - values.min()) / (np.ptp(values) or 1), bytes=True)[
            ..., :3
        ]
    if (shrink := _MAX_SIDE_PX / max(rgb.shape)) < 1:
        size = [max(1, round(side * shrink)) for side in rgb.shape[1::-1]]
        rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    return png(rgb)


def png(rgb: NDArray[np.uint8]) -> str:
    return _address(cv2.imencode(".png", rgb[..., ::-1])[1].tobytes())


def scale(values: NDArray) -> str:
    """What an image's colours mean."""
    if np.iscomplexobj(values):
        return "hue is phase"
    return f"{float(np.min(values)):.4g} to {float(np.max(values)):.4g}"


def curves(exhibit: Curves) -> str:
    with matplotlib.rc_context({"text.parse_math": False, "axes.formatter.use_mathtext": False}):
        figure = Figure(figsize=(6.4, 3.4), dpi=110)
        figure.subplots_adjust(0.12, 0.15, 0.98, 0.97)
        axes = figure.add_subplot(xlabel=exhibit.x_label, ylabel=exhibit.y_label)
        for name, values in exhibit.lines.items():
            axes.plot(exhibit.x, values, "o" if exhibit.points else "-", label=name)
        if exhibit.log_y:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        axes.grid(alpha=0.3)
        if len(exhibit.lines) > 1:
            axes.legend()
        encoded = io.BytesIO()
        FigureCanvasAgg(figure).print_png(encoded)
    return _address(encoded.getvalue())


def _address(encoded: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(encoded).decode()
