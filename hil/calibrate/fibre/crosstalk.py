"""An SLM's crosstalk, seen through a fibre."""

import numpy as np

from hil.bench.bench import Bench
from hil.bench.facts import CoreOnCamera, Crosstalk
from hil.bench.patterns import SlmPattern
from hil.calibrate.exposure import auto_expose
from hil.calibrate.fibre.panels import SlmPanel
from hil.results.outcome import Curves
from hil_devices.contracts import Region
from hil_devices.errors import InputError
from hil_models.shaping.encodings import FULL_TURN, STRIPE_PERIOD_PX, fit_crosstalk, stripes

_DEPTHS = 24


def measure_crosstalk(bench: Bench, panel: SlmPanel, region: Region) -> None:
    """Stripes send light past the fibre. Crosstalk blurs them, so they must be deeper to send all of it."""
    if panel.input_px < STRIPE_PERIOD_PX:
        raise InputError(
            f"{panel.name}: amplitude needs inputs of at least {STRIPE_PERIOD_PX} pixels, and these "
            f"have {panel.input_px}; lower the magnification before the fibre, or use phase alone"
        )
    depths = np.linspace(0, FULL_TURN - np.pi, _DEPTHS)
    grid = np.ones((region.height // panel.input_px, region.width // panel.input_px))
    phases = stripes(np.pi, np.multiply.outer(depths, grid), panel.input_px)
    patterns = [SlmPattern(codes, region, panel.name) for codes in panel.table.encode(phases)]
    with bench.keeping_view():
        bench.set_view(region=Region(*bench.calibration.require(CoreOnCamera, bench.camera.name).window))
        auto_expose(bench, [patterns[0], patterns[-1]])
        powers = bench.measure(patterns).mean(axis=(1, 2))
    sigma_px = float(fit_crosstalk(depths, powers))
    bench.calibration.put(panel.name, Crosstalk(sigma_px=sigma_px))
    title = f"Crosstalk of {sigma_px:.2f} pixels, from stripes"
    bench.exhibits.append(Curves(title, depths, {"measured": powers}, "depth (rad)", "mean counts"))
