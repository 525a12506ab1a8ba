"""However a bench is driven, each frame is of the patterns and the exposure last asked for."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import hil
from hil.benchfile.loading import bench_from_table

WHOLE, PLANE_S = hil.Region(0, 0, 16, 16), 1e-3
PANEL = {"shape": [16, 16], "pitch_m": 8e-6}
BENCH = {
    "format": 1,
    "wavelength_m": 532e-9,
    "devices": {
        "laser": {"max_power_w": 1e-3},
        "dmd": PANEL,
        "slm": PANEL | {"setup": {"settle_s": 0.06}, "emulator": {"latency_s": 0.016, "settle_s": 0.025}},
        "camera": PANEL | {"setup": {"exposure_s": PLANE_S, "triggered_by": "dmd"}},
    },
    "optics": {"attenuator": {"transmission": 1e-6}, "gap": {"length_m": 2e-3}},
}
RNG = np.random.default_rng(0)
PIXELS = {"slm": RNG.integers(256, size=(4, 16, 16), dtype=np.uint8), "dmd": RNG.random((4, 1, 16, 16)) < 0.5}
panels, pictures = st.sampled_from(["slm", "dmd"]), st.integers(0, 3)


def opened():
    return hil.open_bench(bench_from_table(BENCH, Path(), "two panels"))


def new_pattern(panel, picture):
    pixels = PIXELS[panel][picture].copy()
    return hil.SlmPattern(pixels, WHOLE) if panel == "slm" else hil.DmdPattern(pixels, [PLANE_S], WHOLE)


@cache
def expected(slm, dmd):
    """From a fresh bench, through the contracts alone."""
    with opened() as bench:
        bench.laser.set_power(1e-3)
        bench.laser.set_emission(True)
        bench.slm.show(PIXELS["slm"][slm], WHOLE)
        bench.dmd.show(PIXELS["dmd"][dmd], [PLANE_S], WHOLE)
        bench.camera.set_window(WHOLE)
        bench.camera.set_exposure(PLANE_S)
        bench.clock.sleep(1)
        bench.camera.arm()
        bench.camera.trigger()
        return bench.camera.read(1, 1).pixels[0] - 8.0


class DrivenAnyhow(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.bench = self.stack.enter_context(opened())
        self.reused = {panel: new_pattern(panel, 0) for panel in PIXELS}
        self.asked, self.exposure_s = {"slm": 0, "dmd": 0}, PLANE_S
        self.bench.measure([list(self.reused.values())])

    def teardown(self):
        self.stack.close()

    def edited(self, panel, picture):
        pattern = self.reused[panel]
        (pattern.codes if panel == "slm" else pattern.planes)[:] = PIXELS[panel][picture]
        return pattern

    def check(self, frame):
        wanted = expected(**self.asked) * self.exposure_s / PLANE_S
        assert np.linalg.norm(frame - wanted) < 0.1 * np.linalg.norm(wanted)

    @rule(panel=panels, series=st.lists(pictures, min_size=1, max_size=10), reuse=st.booleans())
    def measure(self, panel, series, reuse):
        make = self.edited if reuse else new_pattern
        frames = self.bench.measure(make(panel, picture) for picture in series)
        for picture, frame in zip(series, frames, strict=True):
            self.asked[panel] = picture
            self.check(frame)

    @rule(panel=panels, picture=pictures)
    def show(self, panel, picture):
        self.bench.show(self.edited(panel, picture))
        self.asked[panel] = picture

    @rule(panel=panels, picture=pictures)
    def call_the_panel(self, panel, picture):
        self.bench.devices[panel].show(*list(vars(self.edited(panel, picture)).values())[:-1])
        self.asked[panel] = picture

    @rule(panel=panels, picture=pictures)
    def edit_without_showing(self, panel, picture):
        self.edited(panel, picture)

    @rule(periods=st.sampled_from([1, 2]), is_direct=st.booleans())
    def expose(self, periods, is_direct):
        self.exposure_s = periods * PLANE_S
        if is_direct:
            self.bench.camera.set_exposure(self.exposure_s)
        else:
            self.bench.set_view(exposure_s=self.exposure_s)

    @rule()
    def switch_the_laser_off(self):
        self.bench.laser.set_emission(False)

    @rule(
        fault=st.sampled_from(["dropped-frame", "late-reply", "recycled-buffer"]),
        panel=panels,
        series=st.lists(pictures, min_size=2, max_size=4),
    )
    def measure_through_a_fault(self, fault, panel, series):
        retries = len(self.bench.acquirer.retries)
        hil.emulators_of(self.bench)["camera"].strike(fault)
        self.measure(panel, series, reuse=True)
        assert len(self.bench.acquirer.retries) == retries + 1

    @invariant()
    def an_empty_step_sees_what_was_last_asked_for(self):
        self.check(*self.bench.measure([()]))


TestDrivenAnyhow = DrivenAnyhow.TestCase
TestDrivenAnyhow.settings = settings(max_examples=25, stateful_step_count=20)


@pytest.mark.parametrize("panel", PIXELS)
def test_the_pictures_can_be_told_apart(panel):
    first, *others = (expected(**{"slm": 0, "dmd": 0, panel: picture}) for picture in range(4))
    assert min(np.linalg.norm(first - other) for other in others) > 0.5 * np.linalg.norm(first)
