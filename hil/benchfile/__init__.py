"""One TOML file describes a bench for every target."""

from hil.benchfile.loading import load_bench, preset_names, preset_path, with_faults
from hil.benchfile.tables import BenchFile, DeviceEntry

__all__ = ["BenchFile", "DeviceEntry", "load_bench", "preset_names", "preset_path", "with_faults"]
