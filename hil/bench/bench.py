"""An open bench: what a scenario sees, on every target."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.bench.acquisition import Acquirer
from hil.bench.calibration import Calibration, Figures
from hil.bench.facts import Fact, Gamma, Settling
from hil.bench.guards.levels import check_saturation
from hil.bench.guards.sentinel import Sentinel
from hil.bench.lighting import Lighting
from hil.bench.patterns import Change, SlmPattern, Step, enlarge
from hil.bench.sending import Sender
from hil.bench.snapshots import Snapshots
from hil.bench.state import BenchState
from hil.bench.views import Views
from hil.benchfile import BenchFile
from hil.benchfile.scenarios.schema import Scenario
from hil.files.curves import read_gamma
from hil.files.flatness import read_flatness
from hil.results.outcome import Exhibit
from hil.results.result import Result
from hil_devices.clock import Clock
from hil_devices.codecs import TAU, GammaTable
from hil_devices.contracts import Frames, Region
from hil_devices.errors import InputError
from hil_devices.kinds.camera import Camera
from hil_devices.kinds.dmd import Dmd
from hil_devices.kinds.laser import Laser
from hil_devices.kinds.meter import PowerMeter
from hil_devices.kinds.slm import PhaseModulator
from hil_sim.noise import keyed_rng

Runner = Callable[["Bench", str | Scenario, Mapping[str, Any], Path | str | None], Result]
"""Runs a scenario on a bench, with some options, into a folder."""

_SATURATED = 1e-3


class Bench:
    """An open bench, the same on every target: its devices, and guarded frames of the patterns given."""

    UNCALIBRATED_SETTLE_S: ClassVar = {"slm": 0.3, "dmd": 0.05}

    def __init__(
        self,
        file: BenchFile,
        devices: Mapping[str, Any],
        clock: Clock,
        target: str,
        runner: Runner,
        measure_fact: Callable[["Bench", type[Fact], str], None],
        seed: int = 0,
        compute: str = "cpu",
    ) -> None:
        """Use `hil.open_bench` to get one. `compute` is the torch device for the models."""
        self.file = file.nominal()
        self.clock, self.target, self.seed, self.compute = clock, target, seed, compute
        # A driver closes its shutter on opening. An emulator starts as someone else left it, open.
        self.state = BenchState(self.file, devices, clock, shutters_open=target == "sim")
        self.devices = self.state.devices
        self._runner = runner
        self.calibration = store = Calibration(list(file.devices), partial(measure_fact, self))
        self.settle_s = Figures(
            store, Settling, lambda fact: fact.wait_s, lambda s: Settling(wait_s=float(s))
        )
        self.gamma = Figures(store, Gamma, lambda fact: fact.table, Gamma.of)
        self.flatness_rad: dict[str, NDArray] = {}
        self.exhibits: list[Exhibit] = []
        """Pictures from steps taken on the way, such as a calibration, for the report of the present run."""
        self.notes: list[str] = []
        self.on_progress: Callable[[str, int, int | None], None] = lambda label, done, total: None
        self.on_result: Callable[[Result], None] = lambda result: None
        views = Views(self.state)
        self.view, self.set_view, self.keeping_view = views.get, views.set, views.keeping
        self.sender = Sender(self.state, self.settle_s)
        self.acquirer = Acquirer(self.state, views, self.sender)
        # A replay may leave a measuring step out, so no later frame is compared with one of its frames.
        store.after_step = self.acquirer.dips.forget
        self.ask = self.acquirer.ask
        self.lighting = Lighting(self.state, self.ask)
        self.sender.after_command = self.lighting.wait_for
        self.snapshots = Snapshots(self.file, views, self.sender, self.acquirer, self.lighting)
        self.sentinel = Sentinel(self.state, views, self.sender, self.acquirer, self.lighting, self.snapshots)
        for name, entry in file.devices.items():
            if entry.kind in self.UNCALIBRATED_SETTLE_S:
                given_s = entry.setup.settle_s
                self.settle_s.nominal[name] = (
                    self.UNCALIBRATED_SETTLE_S[entry.kind] if given_s is None else given_s
                )
            if entry.kind == "slm":
                self._load_corrections(name, entry.spec, entry.setup)

    def _load_corrections(self, name: str, spec: Any, setup: Any) -> None:
        self.gamma.nominal[name] = GammaTable.linear(spec.bits)
        if setup.gamma_table:
            self.gamma.nominal[name] = GammaTable(
                read_gamma(setup.gamma_table, setup.gamma_kind, setup.gamma_key)
            )
            if (count := len(self.gamma[name].phase_rad)) != 2**spec.bits:
                raise InputError(f"{setup.gamma_table} has {count} codes, but {name} has {2**spec.bits}")
        if setup.flatness:
            self.flatness_rad[name] = read_flatness(setup.flatness, spec.shape, setup.flatness_key)

    def names(self, kind: str) -> list[str]:
        """The devices of one kind, in the order in which light meets them."""
        return self.file.names(kind)

    def name_of(self, kind: str, name: str | None = None) -> str:
        """`name` if it is a device of that kind; by default, the first such device."""
        return self.file.name_of(kind, name)

    @property
    def slm(self) -> PhaseModulator:
        return self.devices[self.name_of("slm")]

    @property
    def dmd(self) -> Dmd:
        return self.devices[self.name_of("dmd")]

    @property
    def camera(self) -> Camera:
        return self.devices[self.name_of("camera")]

    @property
    def laser(self) -> Laser:
        return self.devices[self.name_of("laser")]

    @property
    def meter(self) -> PowerMeter:
        return self.devices[self.name_of("meter")]

    def rng(self, purpose: str) -> np.random.Generator:
        """Random numbers that follow the run's seed, and differ for each purpose."""
        return keyed_rng(self.seed, f"scenario {purpose}")

    def phase_pattern(
        self, phase_rad: ArrayLike, region: Region | None = None, *, zoom: int = 1, slm: str | None = None
    ) -> SlmPattern:
        """Encode phases through the gamma table and the flatness correction. By default they are centred."""
        name, phase = self.name_of("slm", slm), np.asarray(phase_rad)
        if phase.ndim != 2 or np.iscomplexobj(phase):
            raise InputError(
                f"a phase pattern is real, with rows and columns, not {phase.dtype} {phase.shape}"
            )
        if phase.dtype.kind in "bu" or (phase.dtype.kind == "i" and np.abs(phase).max(initial=0) > TAU):
            raise InputError(
                f"phase_pattern takes radians, and these {phase.dtype} values look like grey levels: show "
                "them with hil.SlmPattern(codes, region), or convert them to radians as floats"
            )
        shape = phase.shape[0] * zoom, phase.shape[1] * zoom
        region = Region(*region) if region else Region.centred(shape, self.devices[name].spec.shape)
        if name in self.flatness_rad:
            phase, zoom = enlarge(phase, zoom) + self.flatness_rad[name][region.slices], 1
        return SlmPattern(enlarge(self.gamma[name].encode(phase), zoom), region, name)

    def dark(self, camera: str | None = None) -> NDArray[np.float32]:
        """The mean frame without light at the present settings, measured when first needed."""
        return self.snapshots.dark(self.file.detector(camera)).mean

    def show(self, step: Step) -> None:
        """Put patterns up without taking a frame, and wait until they have settled."""
        self.sender.show(step)
        self.sender.settle()

    def snap(self, steps: Iterable[Step], camera: str | None = None, settle_s: float | None = None) -> Frames:
        """A few frames that may be dark or saturated, for the steps that find out how bright the light is."""
        return self.snapshots.lit(steps, self.file.detector(camera), settle_s)

    def acquire(
        self,
        steps: Iterable[Step],
        camera: str | None = None,
        *,
        label: str | None = None,
        count: int | None = None,
        saturated: float = _SATURATED,
    ) -> Iterator[Frames]:
        """One guarded frame for each step, streamed in blocks of up to 256.

        Args:
            label: Shows a progress bar, over `count` steps if they are a generator.
            saturated: The share of pixels that may saturate on average. One frame may have ten times that.
        """
        if isinstance(steps, Change):
            steps = [steps]
        if isinstance(steps, Sequence):  # the caller may edit it before the stream gets there
            copies = {key: self.sender.fix(step) for key, step in {id(s): s for s in steps}.items()}
            steps = [copies[id(step)] for step in steps]
        return (
            frames for frames, _ in self._stream(steps, camera, label=label, count=count, saturated=saturated)
        )

    def _stream(
        self,
        steps: Iterable[Step],
        camera: str | None,
        *,
        label: str | None = None,
        count: int | None = None,
        saturated: float = _SATURATED,
    ) -> Iterator[tuple[Frames, NDArray[np.float32]]]:
        """Each block, with its dark frame."""
        name = self.file.detector(camera)
        total, done = len(steps) if isinstance(steps, Sized) else count, 0
        guards = self.file.acquisition.guards
        for block in self.acquirer.split(steps, name):
            dark = self.snapshots.dark(name)  # between blocks, the caller may have changed any setting
            self.lighting.on()
            frames = self.acquirer.take(block, name, dark=dark if guards else None)
            if guards:
                check_saturation(self.lighting, name, frames, dark, saturated)
                self.sentinel.check_after(name, frames, dark)
            done += len(frames)
            if label:
                self.on_progress(label, done, total)
            yield frames, dark.mean

    def measure(
        self, steps: Iterable[Step], camera: str | None = None, **options: Any
    ) -> NDArray[np.float32]:
        """All of `acquire`'s frames [step, row, column], or a photodiode's [step], less the dark frame."""
        blocks = [frames.pixels - dark for frames, dark in self._stream(steps, camera, **options)]
        return np.concatenate(blocks) if blocks else np.empty((0, *self.dark(camera).shape), np.float32)

    def run(self, scenario: str | Scenario, *, out: Path | str | None = None, **options: Any) -> Result:
        """Run a scenario with `options` on top of the bench file's, and save it in the new folder `out`."""
        return self._runner(self, scenario, options, out)
