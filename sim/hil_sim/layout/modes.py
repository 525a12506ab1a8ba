"""The modes that a fibre guides."""

from hil_sim.layout.parts import Fibre
from hil_sim.optics.fibre import Modes, solve_modes
from hil_sim.optics.graded import GradedModes, graded_modes


def guided_modes(fibre: Fibre, wavelength_m: float) -> Modes | GradedModes:
    solve = graded_modes if fibre.profile == "graded" else solve_modes
    return solve(fibre.core_diameter_m, fibre.na, wavelength_m)
