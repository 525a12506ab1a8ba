"""Hypothesis strategies, for property tests of your own optics code."""

from pathlib import Path

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.typing import NDArray

from hil.benchfile import BenchFile, load_bench
from hil.benchfile.ordinary import draw_bench
from hil_devices.codecs import TAU, GammaTable
from hil_devices.contracts import Region
from hil_sim.layout.parts import Fibre
from hil_sim.optics.grid import Grid

Shape = tuple[int, int]
_STEPS = 250  # across each range of an ordinary bench


def shapes(smallest: int = 4, largest: int = 32) -> st.SearchStrategy[Shape]:
    """Odd, even and oblong."""
    return st.tuples(st.integers(smallest, largest), st.integers(smallest, largest))


def wavelengths() -> st.SearchStrategy[float]:
    return st.floats(400e-9, 1600e-9)


def grids(smallest: int = 4, largest: int = 32) -> st.SearchStrategy[Grid]:
    return st.builds(Grid, shapes(smallest, largest), st.floats(2e-6, 20e-6))


def phases(shape: Shape | None = None) -> st.SearchStrategy[NDArray[np.float64]]:
    """Radians over several turns, often on or beside a wrap."""
    edges = st.builds(
        lambda turns, off: turns * TAU + off, st.integers(-3, 3), st.sampled_from([-1e-9, 0, 1e-9])
    )
    return arrays(np.float64, shape or shapes(), elements=st.floats(-20, 20) | edges)


def greys(levels: int, shape: Shape | None = None) -> st.SearchStrategy[NDArray[np.uint8]]:
    return arrays(np.uint8, shape or shapes(), elements=st.integers(0, levels - 1))


@st.composite
def fields(draw: st.DrawFn, shape: Shape | None = None) -> NDArray[np.complex128]:
    """Speckle of unit power."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    real, imaginary = rng.standard_normal((2, *(shape or draw(shapes()))))
    return (real + 1j * imaginary) / np.sqrt((real**2 + imaginary**2).sum())


@st.composite
def regions(draw: st.DrawFn, within: Shape) -> Region:
    top, left = (draw(st.integers(0, side - 1)) for side in within)
    return Region(top, left, draw(st.integers(1, within[0] - top)), draw(st.integers(1, within[1] - left)))


@st.composite
def gamma_tables(draw: st.DrawFn) -> GammaTable:
    """Curved 8-bit and 10-bit responses that reach at least a full turn."""
    levels = draw(st.sampled_from([256, 1024]))
    return GammaTable(
        draw(st.floats(1, 1.5)) * TAU * (np.arange(levels) / levels) ** draw(st.floats(0.8, 2.2))
    )


def fibres() -> st.SearchStrategy[Fibre]:
    """Step-index fibres of up to a few hundred modes."""
    return st.builds(
        Fibre, core_diameter_m=st.floats(5e-6, 20e-6), na=st.floats(0.1, 0.25), length_m=st.floats(0.01, 2)
    )


@st.composite
def benches(draw: st.DrawFn, base: str | Path | BenchFile) -> BenchFile:
    """Ordinary benches round a preset or a bench file: each flaw anywhere in its range, all at once.

    A failing bench shrinks towards one with every device, whose flaws are at the mild ends of their ranges.
    """
    return draw_bench(load_bench(base), lambda: draw(st.integers(0, _STEPS - 1)) / _STEPS)
