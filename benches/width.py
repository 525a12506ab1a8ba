"""Time and peak memory of each feature, each in a fresh process. Linux and macOS only.

python benches/width.py small full   each scenario through the CLI, Python and pytest
python benches/width.py large        ten times those sizes
python benches/width.py readers      each kind of file, as users bring it and much larger
python benches/width.py rates        the share of the matrix-product rate that the hot loops reach
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import product
from pathlib import Path
from textwrap import indent

FIBRE = ("health", "calibrate", "tm", "focus", "project", "reconstruct", "drift")
DIFFRACTIVE = ("health", "calibrate", "classify")
RUNS = {
    "small": [*((name, "fibre-small") for name in FIBRE), *((name, "d2nn-small") for name in DIFFRACTIVE)],
    "full": [*((name, "fibre") for name in FIBRE), *((name, "d2nn") for name in DIFFRACTIVE)],
}

LARGE = {
    "Mode solver, 10,000 modes with 128×128 profiles": """
from hil_sim.optics.fibre import solve_modes
from hil_sim.optics.grid import Grid
assert len(solve_modes(154e-6, 0.22, 532e-9).profiles(Grid((128, 128), 1.4e-6))) > 10_000
""",
    "A fully lit 1920×1080 panel to a 512×512 camera, 100 frames": """
import numpy as np
changes = {"devices.slm.emulator.lit_px": [1080, 1920], "devices.camera.shape": [512, 512]}
changes |= {"optics.glass": None, "optics.near": None}
changes |= {"optics.path": ["laser", "attenuator", "slm", "before", "lens", "after", "camera"]}
with hil.open_bench(EXAMPLE, overrides=changes) as bench:
    region, rng = hil.Region(60, 0, 1080, 1920), bench.rng("")
    codes = (rng.integers(256, size=region.shape, dtype=np.uint8) for _ in range(100))
    assert sum(map(len, bench.acquire(hil.SlmPattern(each, region) for each in codes))) == 100
""",
    "600,000 guarded frames of `fibre-small`": """
import numpy as np
with hil.open_bench("fibre-small") as bench:
    bench.run("calibrate")
    rng = bench.rng("")
    steps = (bench.phase_pattern(rng.uniform(0, 7, (20, 20)), zoom=8) for _ in range(600_000))
    assert sum(map(len, bench.acquire(steps))) == 600_000
""",
}

# A file's name, the code that writes it at a `scale` of 1 or 10, and the call that reads it.
MATRIX = "rng.standard_normal((4096 * scale, 2048), np.float32).view(np.complex64)"
GREYS = "rng.integers(256, size=(10_000 * scale, 28, 28), dtype=np.uint8)"
FILES = [
    ("matrix.npz", f"hil.write_matrix(path, {MATRIX})", "read_matrix(path)"),
    ("matrix.mat", f"hil.write_matrix(path, {MATRIX})", "read_matrix(path)"),
    ("matrix.h5", f"h5py.File(path, 'w')['matrix'] = {MATRIX}", "read_matrix(path)"),
    (
        "stack.tif",
        "tifffile.imwrite(path, rng.integers(4096, size=(400 * scale, 256, 256), dtype=np.uint16))",
        "read_array(path)",
    ),
    (
        "power.csv",
        "log = np.c_[np.arange(86_400 * scale), rng.uniform(1e-3, 2e-3, 86_400 * scale)]\n"
        "np.savetxt(path, log, '%.7g', ',', header='Time (s),Power (W)', comments='')",
        "read_power_log(path)",
    ),
    (
        "flatness.csv",
        "table = rng.integers(1024, size=(1201, 1921) if scale == 1 else (2465, 4161))\n"
        "table[0], table[:, 0] = (np.arange(side) - 1 for side in table.shape[::-1])\n"
        "np.savetxt(path, table, '%d', ',')",
        "read_flatness(path)",
    ),
    (
        "gamma.csv",
        "greys = np.arange(256 if scale == 1 else 1024)\n"
        "curve = np.c_[greys, 7 * greys / len(greys)]\n"
        "np.savetxt(path, curve, '%g', ',', header='grey,phase (rad)', comments='')",
        "read_gamma(path)",
    ),
    (
        "pictures",
        f"os.mkdir(path)\nfor n, grey in enumerate({GREYS}): cv2.imwrite(f'{{path}}/{{n}}.png', grey)",
        "load_images(path, 'test')",
    ),
    (
        "idx",
        f"os.mkdir(path)\ngreys = np.tile({GREYS}, (6, 1, 1))\n"
        "header = np.array([2051, *greys.shape], '>u4').tobytes()\n"
        "open(f'{path}/t10k-images-idx3-ubyte', 'wb').write(header + greys.tobytes())",
        "load_images(path, 'test')",
    ),
    (
        "emva",
        "os.mkdir(path)\nlines = ['v 4.0', 'n 12 640 480']\n"
        "for n, photons in enumerate([0, *np.linspace(100, 40_000, 20 * scale)]):\n"
        "    lines.append(f'b 1000 {photons}' if photons else 'd 1000')\n"
        "    for name in (f'{n}a.tif', f'{n}b.tif'):\n"
        "        counts = rng.normal(photons / 8, (photons / 32 + 4) ** 0.5, (480, 640)) + 20\n"
        "        tifffile.imwrite(f'{path}/{name}', counts.clip(0, 4095).astype(np.uint16))\n"
        "        lines.append(f'i {name}')\n"
        "open(f'{path}/EMVA1288_Data.txt', 'w').write('\\n'.join(lines))",
        None,
    ),
]
WRITER = "import os, cv2, h5py, hil, tifffile, numpy as np; rng = np.random.default_rng(0)"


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


def each_interface(folder, work, command, code):
    """One row. Work that has no `command`, or no Python `code`, has those cells empty."""
    cells = [measure(folder, "-m", "hil", *command) if command else "", "", ""]
    if code:
        test = folder / "test_one.py"
        test.write_text(f"import hil\ndef test():\n{indent(code, '    ')}\n", encoding="utf-8")
        cells[1:] = measure(folder, "-c", f"import hil\n{code}"), measure(folder, "-m", "pytest", test.name)
    row(work, *cells)


def scenarios(folder, size):
    for name, preset in RUNS[size]:
        test = folder / "test_one.py"
        test.write_text(f"def test(bench):\n    assert bench.run({name!r}).passed\n", encoding="utf-8")
        row(
            f"`{name}` on `{preset}`",
            measure(folder, "-m", "hil", "run", name, "--bench", preset, "--out", f"{name}-{preset}"),
            measure(folder, "-c", f"import hil; assert hil.run({name!r}, {preset!r}).passed"),
            measure(folder, "-m", "pytest", "-m", "sim", "--bench", preset, test.name),
        )
    preset = RUNS[size][0][1]
    record = f"reconstruct-{preset}"
    each_interface(folder, f"Report of `reconstruct` on `{preset}`", ["report", record], None)
    each_interface(folder, "Its replay", ["replay", record], f"assert hil.replay({record!r}).passed")


def large(folder):
    example = Path(__file__).resolve().parents[1] / "examples" / "diffuser" / "bench.toml"
    for work, code in LARGE.items():
        each_interface(folder, work, None, f"EXAMPLE = {str(example)!r}\n{code}")


def readers(folder):
    for (name, write, read), scale in product(FILES, (1, 10)):
        path = folder / f"{scale}-{name}"
        measure(folder, "-c", f"{WRITER}; path, scale = {path.name!r}, {scale}\n{write}")
        size_mb = sum(each.stat().st_size for each in (path.iterdir() if path.is_dir() else [path])) / 1e6
        code = read and f"path = {path.name!r}; hil.{read}"
        each_interface(folder, f"`{name}`, {size_mb:,.3g} MB", ["inspect", path.name], code)


def rates():
    """On one thread: the time that the loop's matrix products would take at the peak rate, over its own."""
    import numpy as np
    import torch
    from threadpoolctl import threadpool_limits
    from torch.utils._python_dispatch import TorchDispatchMode

    import hil
    import hil_sim.optics.exact
    from hil.benchfile.scenarios.classify import ClassifyOptions
    from hil.calibrate.d2nn.design import untrained
    from hil.procedures.d2nn.training import load_examples, train_masks
    from hil.procedures.link.measure import current_matrix
    from hil_models.shaping.projection import closest_images

    torch.set_num_threads(1)
    threadpool_limits(1)
    terms, exact_product = Counter(), hil_sim.optics.exact._product

    def counted_exact_product(left, right):
        terms[np.ones, np.complex128] += len(left) * right.numel()
        return exact_product(left, right)

    hil_sim.optics.exact._product = counted_exact_product

    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            result = operator(*arguments, **keywords or {})
            if operator.overloadpacket.__name__ in ("mm", "bmm", "addmm", "matmul"):
                terms[torch.ones, result.dtype] += result.numel() * arguments[-1].shape[-2]
            return result

    def seconds(work):
        work()
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    def share(name, work):
        terms.clear()
        with Products():
            work()
        ideal_s = 0.0
        for (ones, dtype), count in terms.items():
            square = ones((1000, 1000), dtype=dtype)
            ideal_s += count / 1e9 * seconds(lambda square=square: square @ square)
        row(name, f"{ideal_s / seconds(work):.0%}")

    # The counter sees only this thread, which renders reads of up to 64 frames itself.
    with hil.open_bench("fibre") as bench:
        link, tm = current_matrix(bench)
        phases, targets = link.random_phases(256, ""), np.random.default_rng(0).random((100, len(tm.matrix)))
        share("Emulated `fibre` frames, noise and guards included", lambda: link.frames(phases))
        share("Optimising projections", lambda: closest_images(tm, targets, bench.gamma["slm"], 20))
    with hil.open_bench("d2nn") as bench:
        bench.set_view(region=hil.Region.centred((128, 128), bench.view().region.shape))
        region = hil.Region.centred((200, 200), bench.dmd.spec.shape)
        steps = [
            hil.DmdPattern(planes, [1e-3], region) for planes in bench.rng("").random((64, 1, 200, 200)) < 0.5
        ]
        bench.snap(steps[:1])
        share("Emulated `d2nn` frames", lambda: bench.snap(steps))
        options = ClassifyOptions(epochs=3)
        training, _, classes, _ = load_examples(options)
        network = untrained(bench.file, options, classes)
        share(
            "Training the diffractive network",
            lambda: train_masks(network, options, training, "cpu", bench.on_progress),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or sys.exit(__doc__):
            if part in RUNS:
                scenarios(Path(scratch), part)
            else:
                {"large": large, "readers": readers, "rates": lambda _: rates()}[part](Path(scratch))
