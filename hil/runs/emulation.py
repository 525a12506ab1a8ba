"""Builds the emulated world that a bench file describes."""

from numpy.typing import NDArray

from hil.benchfile import BenchFile
from hil.files.flatness import read_flatness
from hil.files.matrices import read_matrix, read_modes
from hil.files.power_log import read_power_log
from hil_devices.clock import Clock
from hil_devices.kinds.laser import is_by_hand
from hil_sim.emulation.truth import LaserTruth, SlmTruth
from hil_sim.emulation.world import World
from hil_sim.layout.parts import Medium


def build_world(file: BenchFile, clock: Clock, seed: int = 0, compute: str = "cpu") -> World:
    truths = {name: entry.truth for name, entry in file.devices.items()}
    arrays: dict[str, dict[str, NDArray]] = {}
    for name, truth in truths.items():
        if isinstance(truth, SlmTruth) and truth.flatness:
            arrays[name] = {"flatness": read_flatness(truth.flatness, key=truth.flatness_key)}
        if isinstance(truth, LaserTruth) and truth.power_log:
            log = read_power_log(truth.power_log, truth.power_log_key)
            arrays[name] = {"times_s": log.times_s, "relative_power": log.relative_power()}
    for name, medium in file.parts_of(Medium).items():
        if matrix := medium.emulator.matrix:
            arrays[name] = {
                "matrix": read_matrix(matrix, medium.emulator.matrix_key, medium.emulator.matrix_index),
                **(read_modes(medium.emulator.modes) if medium.emulator.modes else {}),
            }
    world = World(file.layout, truths, arrays, clock, seed, compute)
    for name, entry in file.devices.items():
        if is_by_hand(entry.spec):
            world.devices[name].switch_on_by_hand(entry.setup.power_w)
    for fault in file.faults:
        world.inject(fault)
    return world
