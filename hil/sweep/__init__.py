"""Grids and Monte Carlo tolerance studies over any key of a bench file, on Dask."""

from hil.sweep.plan import Normal, Uniform
from hil.sweep.running import run_sweep
from hil.sweep.summary import SweepResult

__all__ = ["Normal", "SweepResult", "Uniform", "run_sweep"]
