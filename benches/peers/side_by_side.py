"""Runs a peer in its own interpreter and this package in the present one, on the same inputs.

A benchmark gives two functions from inputs to named results. Each times its own work with `timed`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def timed(work, repeats=3):
    """The best time of `repeats` runs, and the last result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def compare(description, make_inputs, ours, peer):
    """Both sides' results. In the peer's process this runs `peer` and exits."""
    parser = argparse.ArgumentParser(description=description)
    default = Path(".venv-peers", "Scripts" if os.name == "nt" else "bin", "python")
    parser.add_argument("--peers", default=default, help="a Python that has benches/peers/requirements.txt")
    parser.add_argument("--as-peer", type=Path, help=argparse.SUPPRESS)
    options, _ = parser.parse_known_args()
    if folder := options.as_peer:
        np.savez(folder / "results.npz", **peer(**np.load(folder / "inputs.npz")))
        sys.exit()
    inputs = make_inputs()
    with tempfile.TemporaryDirectory() as name:
        np.savez(Path(name, "inputs.npz"), **inputs)
        script = Path(sys.argv[0]).resolve()
        command = [Path(options.peers).absolute(), script, *sys.argv[1:], "--as-peer", name]
        subprocess.run(command, check=True, cwd=name)
        with np.load(Path(name, "results.npz")) as results:
            theirs = dict(results)
    return ours(**inputs), theirs


def agree(what, error, tolerance):
    print(f"{what}: the two sides differ by {error:.2g} (allowed {tolerance:g})")
    if not error <= tolerance:
        sys.exit("The answers disagree, so the times mean nothing.")


def show(work, peer, ours_s, peer_s):
    print(f"{work}: ours {ours_s:.3g} s, {peer} {float(peer_s):.3g} s, {peer_s / ours_s:.1f}× as fast")
