import numpy as np
import pytest

from hil.bench.patterns import DmdPattern, SlmPattern
from hil.runs.opening import open_bench
from hil_devices.contracts import Region
from hil_devices.errors import InputError

MICRO_MANAGER = {"name": "micromanager", "adapter": "TUCam", "device": "TUCam"}
QUICK = {f"devices.{name}.setup.settle_s": 0.06 for name in ("slm1", "slm2")}
QUICK["devices.laser.emulator.warm_up_s"] = 0.0


def grey_frames(target, overrides):
    """Frames of six 3-bit patterns, and how many of them the DMD triggered."""
    with open_bench("d2nn-small", target, overrides=QUICK | overrides) as bench:
        region = Region.centred((48, 48), bench.dmd.spec.shape)
        planes = (np.random.default_rng(0).random((6, 3, 6, 6)) < 0.5).repeat(8, 2).repeat(8, 3)
        blank = np.zeros((1, 1), np.uint8), Region(0, 0, 1, 1)
        bench.show([SlmPattern(*blank, name) for name in bench.names("slm")])
        bench.set_view(exposure_s=1.4e-3)
        bench.dark()
        software, trigger = [], bench.camera.trigger
        bench.camera.trigger = lambda: (software.append(1), trigger())
        frames = bench.measure([DmdPattern(each, [2e-4, 4e-4, 8e-4], region) for each in planes])
        return frames.reshape(6, -1), 6 - len(software)


@pytest.mark.wire
@pytest.mark.parametrize(
    ("dmd", "camera"), [("vialux", {"name": "basler", "serial": "1"}), ("dlpc900", MICRO_MANAGER)]
)
def test_a_hardware_sequence_on_the_wire_gives_the_emulators_frames(skip_if_unavailable, dmd, camera):
    cabled = {"devices.camera.setup.triggered_by": "dmd"}
    cabled |= {"devices.dmd.driver": {"name": dmd}, "devices.camera.driver": camera}
    with skip_if_unavailable():
        frames, triggered = grey_frames("wire", cabled)
    stepped, _ = grey_frames("sim", {})
    likeness = np.corrcoef(frames, stepped)[:6, 6:]
    assert triggered == 6
    assert likeness.diagonal().min() > 0.98 > likeness[~np.eye(6, dtype=bool)].max()


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"target": "lab"}, "the target"),
        ({"target": "hardware"}, "only examples"),
        ({"compute": "tpu"}, "cannot compute on 'tpu'"),
        ({"target": "hardware", "overrides": {"faults": [{"name": "laser-off"}]}}, "faults are injected"),
        ({"target": "hardware", "overrides": {"devices.meter.driver": None}}, "needs devices.meter.driver"),
    ],
)
def test_a_wrong_request_is_refused_before_any_device_is_opened(monkeypatch, options, complaint):
    monkeypatch.setattr(
        "hil.runs.opening.locked", lambda drivers: pytest.fail("it went on to open the bench")
    )
    with pytest.raises(InputError, match=complaint), open_bench("fibre-small", **options):
        pass
