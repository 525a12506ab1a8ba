"""All modes of the fibre of Rahmani et al., with 128×128 profiles, beside pyMMF."""

import numpy as np
from side_by_side import agree, compare, show, timed

SIDE, SPAN_UM = 128, 60.0


def ours():
    from hil_sim.optics.fibre import solve_modes
    from hil_sim.optics.grid import Grid

    def work():
        modes = solve_modes(50e-6, 0.22, 532e-9)
        return modes, modes.profiles(Grid((SIDE, SIDE), SPAN_UM * 1e-6 / (SIDE - 1)))

    seconds, (modes, profiles) = timed(work)
    return {"seconds": seconds, "u": modes.u, "profiles": profiles.reshape(len(modes), -1)}


def peer():
    import pyMMF

    def work():
        profile = pyMMF.IndexProfile(npoints=SIDE, areaSize=SPAN_UM)
        profile.initStepIndex(n1=1.4607, a=25.0, NA=0.22)
        solver = pyMMF.propagationModeSolver()
        solver.setIndexProfile(profile)
        solver.setWL(0.532)
        return solver.solve(mode="SI", n_jobs=-1, storeData=False)

    seconds, modes = timed(work, 2)
    return {"seconds": seconds, "u": np.ravel(modes.u), "profiles": np.real(modes.profiles)}


if __name__ == "__main__":
    mine, theirs = compare(__doc__, dict, ours, peer)
    print(f"modes found: ours {len(mine['u'])}, pyMMF {len(theirs['u'])}")
    agree("roots", np.abs(mine["u"][:, None] - theirs["u"]).min(axis=0).max(), 1e-6)
    unit = mine["profiles"] / np.linalg.norm(mine["profiles"], axis=1, keepdims=True)
    finite = np.isfinite(theirs["profiles"]).all(axis=1)
    agree(
        f"{finite.sum()} finite profiles",
        1 - np.abs(unit @ theirs["profiles"][finite].T).max(axis=0).min(),
        1e-4,
    )
    show("All modes with profiles", "pyMMF", mine["seconds"], theirs["seconds"])
