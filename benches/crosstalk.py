"""Fit the emulator's crosstalk to a real SLM: first-order power against grey, at three stripe widths.

    HIL_DATA=... python benches/crosstalk.py

The three sweeps share one phase curve and one brightness, which are fitted too. Each has its own background.
"""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import interpolate, optimize

from hil_sim.emulation.physics.crosstalk import crosstalk
from hil_sim.emulation.truth import SlmTruth

SWEEPS = {4: "grey_vs_power_4px.csv", 8: "grey_vs_power_8px.csv", 16: "grey_vs_power_uW.csv"}
KNOTS = np.array([0, 40, 80, 110, 135, 155, 170, 185, 194, 201, 207, 212, 218, 235, 255])
FIRST_PHASES = np.pi * np.interp(KNOTS[1:], [0, 80, 155, 185, 201, 212, 255], [0, 0.2, 1, 2, 3, 3.45, 3.65])
GREY_OF_2_PI = 185
MOST_BACKGROUND_UW = 8
STARTS = 8

# The first guess and the bounds of each figure.
FIGURES = {
    "px": (0.7, 0.05, 3),
    "exponent": (1.2, 0.5, 4),
    "skew": (0.2, -0.9, 0.9),
    "spread_px": (0.3, -1, 1),
}
FORMS = {
    "no crosstalk": [],
    "Gaussian": ["px"],
    "lopsided exponential": ["px", "skew"],
    "lopsided, any tails": ["px", "exponent", "skew"],
    "lopsided exponential, with spread": ["px", "skew", "spread_px"],
    "lopsided, any tails, with spread": ["px", "exponent", "skew", "spread_px"],
}


def first_order(figures: Mapping[str, float], width_px: int, phases: NDArray) -> NDArray:
    """Power against the stripes' phase, as a share of what sharp stripes of π give."""
    keys = {f"crosstalk_{key}": (0.0, value) if key == "skew" else value for key, value in figures.items()}
    if "skew" in figures:
        keys.setdefault("crosstalk_exponent", 1.0)
    period = 2 * width_px
    stripes = np.tile(np.repeat(np.float32([0, 1]), width_px), (1, 9))
    # Every form scales with the height of the stripes, so one profile serves all greys.
    profile = crosstalk(SlmTruth(**keys))(stripes)[0, 4 * period : 5 * period]
    fields = np.exp(1j * np.outer(phases, profile) - 2j * np.pi * np.arange(period) / period)
    return abs(np.pi / 2 * np.sinc(1 / period) * fields.mean(axis=1)) ** 2


def fit(names: list[str], measured: NDArray) -> tuple[dict[str, float], NDArray]:
    """The figures, and the powers [width, grey] that they give."""

    def model(x: NDArray) -> tuple[dict[str, float], NDArray]:
        knots, (brightness, *backgrounds), values = np.split(x, [len(FIRST_PHASES), len(x) - len(names)])
        phases = interpolate.PchipInterpolator(KNOTS, [0, *knots])(np.arange(256))
        figures = dict(zip(names, values.tolist(), strict=True))
        powers = [first_order(figures, width_px, phases) for width_px in SWEEPS]
        return figures, brightness * np.array(powers) + np.array(backgrounds)[:, None]

    unknowns = [(phase, 0, 20) for phase in FIRST_PHASES] + [(750, 0, 2000)]
    unknowns += [(2, 0, MOST_BACKGROUND_UW)] * len(SWEEPS) + [FIGURES[name] for name in names]
    start, *bounds = np.transpose(unknowns)
    # The figures trade against each other, so the fit has several minima.
    factors = np.random.default_rng(0).uniform(0.6, 1.6, (STARTS, len(names)))
    fits = [
        optimize.least_squares(
            lambda x: (model(x)[1] - measured).ravel(),
            start * np.append(np.ones(len(start) - len(names)), factor),
            "3-point",
            bounds,
            x_scale="jac",
            diff_step=1e-3,
            max_nfev=60,
        )
        for factor in factors
    ]
    return model(min(fits, key=lambda each: each.cost).x)


def peaks(powers: NDArray) -> str:
    at_pi, at_3_pi = (
        part.max(axis=1).round().astype(int) for part in np.split(powers, [GREY_OF_2_PI], axis=1)
    )
    return f"peaks at π {at_pi}, at 3π {at_3_pi}"


def main() -> None:
    if "HIL_DATA" not in os.environ:
        sys.exit(f"Set HIL_DATA to a folder that holds files/{SWEEPS[4]} and the other two sweeps.")
    folder = Path(os.environ["HIL_DATA"]) / "files"
    measured = np.array([np.loadtxt(folder / name, delimiter=",")[:, 1] for name in SWEEPS.values()])
    print(f"measured, in µW, for stripes of {list(SWEEPS)} pixels: {peaks(measured)}")
    for form, names in FORMS.items():
        figures, powers = fit(names, measured)
        left = np.sqrt(((powers - measured) ** 2).mean(axis=1))
        print(f"{form}: {', '.join(f'{name} {value:.2f}' for name, value in figures.items())}")
        print(f"    left {np.sqrt((left**2).mean()):.1f} µW rms, {left.round(1)} by width; {peaks(powers)}")


if __name__ == "__main__":
    main()
