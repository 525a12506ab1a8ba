"""Time and peak memory of each feature, each in a fresh process. Linux and macOS only.

python benches/width.py small full   each scenario through the CLI, Python and pytest
python benches/width.py large        ten times those sizes, and the readers
python benches/width.py rates        the share of the matrix-product rate that the hot loops reach
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

FIBRE = ("health", "calibrate", "tm", "focus", "project", "reconstruct", "drift")
RUNS = {
    "small": [*((name, "fibre-small") for name in FIBRE), ("classify", "d2nn-small")],
    "full": [*((name, "fibre") for name in FIBRE[:5]), ("health", "d2nn"), ("calibrate", "d2nn")],
}

LARGE = {
    "Mode solver, 10,000 modes with 128×128 profiles": """
from sim.optics.fibre import solve_modes
from sim.optics.grid import Grid
assert len(solve_modes(154e-6, 0.22, 532e-9).profiles(Grid((128, 128), 1.4e-6))) > 10_000
""",
    "A fully lit 1920×1080 panel to a 512×512 camera, 100 frames": """
import hil, numpy as np
changes = {"devices.slm.emulator.lit_px": [1080, 1920], "devices.camera.shape": [512, 512]}
changes |= {"optics.glass": None, "optics.near": None}
changes |= {"optics.path": ["laser", "attenuator", "slm", "before", "lens", "after", "camera"]}
with hil.open_bench(EXAMPLE, overrides=changes) as bench:
    region, rng = hil.Region(60, 0, 1080, 1920), bench.rng("")
    codes = (rng.integers(256, size=region.shape, dtype=np.uint8) for _ in range(100))
    assert sum(map(len, bench.acquire(hil.SlmPattern(each, region) for each in codes))) == 100
""",
    "600,000 guarded frames of `fibre-small`": """
import hil, numpy as np
with hil.open_bench("fibre-small") as bench:
    bench.run("calibrate")
    rng = bench.rng("")
    steps = (bench.phase_pattern(rng.uniform(0, 7, (20, 20)), zoom=8) for _ in range(600_000))
    assert sum(map(len, bench.acquire(steps))) == 600_000
""",
}

FILES = {
    "matrix.npz": "hil.write_matrix(path, np.ones((16384, 1024), np.complex64))",
    "matrix.mat": "hil.write_matrix(path, np.ones((16384, 1024), np.complex64))",
    "stack.tif": "tifffile.imwrite(path, np.ones((1000, 256, 256), np.uint16))",
    "log.csv": "np.savetxt(path, np.ones((500_000, 2)).cumsum(0), '%g', ',', header='Time (s),Power (W)')",
}


def measure(folder, *arguments):
    """Python's wall time and peak memory, as a table cell."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return f"{time.perf_counter() - started:.1f} s, {peak_mb:,.0f} MB"


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def scenarios(folder, size):
    for name, preset in RUNS[size]:
        test = folder / "test_one.py"
        test.write_text(f"def test(bench):\n    assert bench.run({name!r}).passed\n", encoding="utf-8")
        row(
            f"`{name}` on `{preset}`",
            measure(folder, "-m", "hil", "run", name, "--bench", preset),
            measure(folder, "-c", f"import hil; assert hil.run({name!r}, {preset!r}).passed"),
            measure(folder, "-m", "pytest", "-m", "sim", "--bench", preset, test.name),
        )


def large(folder):
    example = Path(__file__).resolve().parents[1] / "examples" / "diffuser" / "bench.toml"
    for work, code in LARGE.items():
        row(work, measure(folder, "-c", f"EXAMPLE = {str(example)!r}\n{code}"))
    for name, write in FILES.items():
        measure(folder, "-c", f"import hil, tifffile, numpy as np; path = {name!r}; {write}")
        size_mb = (folder / name).stat().st_size / 1e6
        row(f"`hil inspect {name}`, {size_mb:.0f} MB", measure(folder, "-m", "hil", "inspect", name))
    measure(folder, "-m", "hil", "run", "tm", "--bench", "fibre", "--out", "tm")
    for command in ("report", "replay"):
        row(f"`hil {command}` of `tm` on `fibre`", measure(folder, "-m", "hil", command, "tm"))


def rates():
    """On one thread: the time that the loop's matrix products would take at the peak rate, over its own."""
    import numpy as np
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode

    import hil
    import sim.world
    from hil.fibre.measure import current_matrix
    from models.projection import closest_images

    torch.set_num_threads(1)
    sim.world.run_jobs = lambda job, batches: list(map(job, batches))  # the counter sees only this thread

    class Products(TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.terms = Counter()

        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            result = operator(*arguments, **keywords or {})
            if operator.overloadpacket.__name__ in ("mm", "bmm", "addmm", "matmul"):
                self.terms[result.dtype] += result.numel() * arguments[-1].shape[-2]
            return result

    def seconds(work):
        work()
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    def share(name, work):
        with Products() as counted:
            work()
        ideal_s = 0.0
        for dtype, terms in counted.terms.items():
            square = torch.ones(1000, 1000, dtype=dtype)
            ideal_s += terms / 1e9 * seconds(lambda square=square: square @ square)
        row(name, f"{ideal_s / seconds(work):.0%}")

    with hil.open_bench("fibre") as bench:
        link, tm = current_matrix(bench)
        phases, targets = link.random_phases(256, ""), np.random.default_rng(0).random((100, len(tm.matrix)))
        share("Emulated `fibre` frames, noise and guards included", lambda: link.frames(phases))
        share("Optimising projections", lambda: closest_images(tm, targets, bench.gamma["slm"], 20))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or sys.exit(__doc__):
            if part in RUNS:
                scenarios(Path(scratch), part)
            else:
                {"large": lambda: large(Path(scratch)), "rates": rates}[part]()
