"""Grids and Monte Carlo tolerance studies over any key of a bench file, on Dask."""

from hil.runs.sweep.plan import Normal, Uniform
from hil.runs.sweep.running import run_sweep
from hil.runs.sweep.summary import SweepResult

__all__ = ["Normal", "SweepResult", "Uniform", "run_sweep"]
