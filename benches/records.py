"""What a record costs: a run with and without one, and a run ten times as long.

python benches/records.py [--bench fibre-small] [--frames 6000]
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import hil
from hil.procedures.link.link import calibrated_link


class Length(hil.Settings):
    frames: int


@hil.scenario(Length)
def stream(bench: hil.Bench, options: Length) -> hil.Outcome:
    link, rng = calibrated_link(bench), bench.rng("stream")
    steps = (link.pattern(rng.uniform(0, 2 * np.pi, link.input_count)) for _ in range(options.frames))
    start_s, process = time.process_time(), psutil.Process()
    memory = max(process.memory_info().rss for _ in bench.acquire(steps))
    return hil.Outcome({"cpu_s": time.process_time() - start_s, "memory_mb": memory / 1e6})


def measure(bench: str, frames: int, record: bool) -> str:
    with tempfile.TemporaryDirectory() as folder:
        metrics = hil.run(stream, bench, out=folder, record=record, frames=frames).metrics
        size = sum(path.stat().st_size for path in Path(folder).glob("run.h5"))
    cells = f"{metrics['cpu_s']:.2f} | {metrics['memory_mb']:.0f} | {size / 1e6:.0f}"
    return f"| {frames:,} | {'yes' if record else 'no'} | {cells} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bench", default="fibre-small")
    parser.add_argument("--frames", type=int, default=6000)
    arguments = parser.parse_args()
    print("| Frames | Record | CPU s | Peak memory, MB | Record, MB |\n|---|---|---|---|---|")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for factor, record in ((1, False), (1, True), (10, True)):
            print(pool.apply(measure, (arguments.bench, factor * arguments.frames, record)))
