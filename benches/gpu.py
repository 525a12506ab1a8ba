"""The same work on the CPU and on a CUDA GPU: do they agree, and how long does each take?"""

import time
from functools import partial

import numpy as np
import torch

import hil

DEVICES = ("cpu", "cuda")


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def frames(preset, device, count):
    with hil.open_bench(preset, compute=device) as bench:
        rng = bench.rng("patterns")
        bench.set_view(region=hil.Region.centred((160, 160), bench.view().region.shape))
        held = [
            bench.phase_pattern(rng.uniform(0, 7, (40, 40)), zoom=8, slm=name) for name in bench.names("slm")
        ]
        if preset == "fibre":
            steps = [bench.phase_pattern(phase, zoom=8) for phase in rng.uniform(0, 7, (count, 50, 50))]
        else:
            region = hil.Region.centred((300, 300), bench.dmd.spec.shape)
            steps = [
                hil.DmdPattern(planes, [5e-4, 1.5e-3, 3e-3], region)
                for planes in rng.random((count, 3, 300, 300)) < 0.5
            ]
        bench.snap([held, *steps[:32]])
        seconds, taken = timed(lambda: bench.snap(steps).pixels)
    return seconds / count, taken.astype(int)


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, {torch.get_num_threads()} CPU threads")
    for preset in ("fibre", "d2nn"):
        (cpu_s, on_cpu), (gpu_s, on_gpu) = (frames(preset, device, 512) for device in DEVICES)
        apart = np.abs(on_cpu - on_gpu)
        print(
            f"An emulated `{preset}` frame: CPU {cpu_s * 1e3:.2f} ms, GPU {gpu_s * 1e3:.2f} ms; "
            f"mean {on_cpu.mean():.0f} counts, "
            f"{np.mean(apart > 0):.2%} of pixels differ, by at most {apart.max()}",
            flush=True,
        )
    for name, preset, options in (
        ("tm", "fibre", {"method": "intensity"}),
        ("project", "fibre", {}),
        ("reconstruct", "fibre-small", {}),
        ("classify", "d2nn-small", {}),
    ):
        for device in DEVICES:
            seconds, result = timed(partial(hil.run, name, preset, compute=device, **options))
            print(f"{device}, {seconds:.1f} s: {result}", flush=True)
