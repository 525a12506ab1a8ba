"""What the viewer shows, and what its controls do."""

from typing import Any

import cv2
import numpy as np

from hil.bench.bench import Bench
from hil.bench.patterns import Pattern
from hil.bench.plain_patterns import marked, random_blocks
from hil.benchfile.validation import choose
from hil.calibrate.exposure import auto_expose
from hil.results.report import pictures
from hil.scenarios import find_scenario
from hil_devices.contracts import Region

PATTERNS = ("flat", "speckle", "cross")
_CROSS_PX = 8
_BINS = 128
_LARGEST_PX = 1024


class LiveView:
    def __init__(self, bench: Bench, camera: str | None = None) -> None:
        self._bench, self._camera = bench, bench.name_of("camera", camera)
        self.show("speckle")

    def show(self, pattern: str) -> None:
        choose(dict.fromkeys(PATTERNS), pattern, "the pattern")
        bench = self._bench
        bench.show([self._pattern(name, pattern) for name in (*bench.names("dmd"), *bench.names("slm"))])

    def _pattern(self, panel: str, pattern: str) -> Pattern:
        file, shape = self._bench.file, self._bench.devices[panel].spec.shape
        if pattern == "speckle":
            return random_blocks(file, panel, self._bench.rng(panel))
        marks = np.zeros(shape, bool)
        if pattern == "cross":
            for size in ((_CROSS_PX, shape[1]), (shape[0], _CROSS_PX)):
                marks[Region.centred(size, shape).slices] = True
        return marked(file, panel, marks)

    def expose(self, exposure_s: float | None) -> None:
        """Set the exposure, or with None find one."""
        if exposure_s is None:
            auto_expose(self._bench, [()], self._camera)
        else:
            self._bench.set_view(self._camera, exposure_s=exposure_s)

    def frame(self) -> dict[str, Any]:
        frames, view = self._bench.snap([()], self._camera), self._bench.view(self._camera)
        pixels, levels = frames.pixels[0], 2**frames.bits
        saturated = pixels == levels - 1
        # The brightest of each block is shown, so that no saturated pixel is lost in a large sensor.
        step = -(-max(pixels.shape) // _LARGEST_PX)
        shown = cv2.dilate(pixels, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step]
        rgb = np.repeat((255 * np.sqrt(shown / (levels - 1))).astype(np.uint8)[..., None], 3, axis=-1)
        rgb[shown == levels - 1] = 255, 0, 0
        return {
            "title": f"{self._camera} on {self._bench.file.name} ({self._bench.target})",
            "image": pictures.png(rgb),
            "shape": pixels.shape,
            "histogram": np.bincount(pixels.ravel() // (levels // _BINS), minlength=_BINS).tolist(),
            "peak": int(pixels.max()),
            "top": levels - 1,
            "saturated": int(saturated.sum()),
            "exposure_s": view.exposure_s,
            "regions": self._regions(view.region),
        }

    def _regions(self, window: Region) -> list[Region]:
        """A diffractive network's detectors, where they would lie on a perfectly aligned bench."""
        bench = self._bench
        if "classify" not in bench.file.scenarios or self._camera != bench.name_of("camera"):
            return []
        from hil_models.d2nn.readout import Readout

        options: Any = find_scenario("classify").options_for(bench.file)
        readout = Readout.centred(
            10, options.region_px, options.region_spacing_px, window.shape, options.differential
        )
        return [Region(top, left, readout.side_px, readout.side_px) for top, left in readout.corners]
