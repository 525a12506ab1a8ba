"""The kinds that come with the package, and the check that a device keeps its kind's contract."""

from typing import Any

from hil_devices.kinds.camera import CAMERA
from hil_devices.kinds.conformance import expect
from hil_devices.kinds.dmd import DMD
from hil_devices.kinds.kind import kind_of
from hil_devices.kinds.laser import LASER, check_emission
from hil_devices.kinds.meter import METER
from hil_devices.kinds.photodiode import PHOTODIODE
from hil_devices.kinds.shutter import SHUTTER
from hil_devices.kinds.slm import SLM

KINDS = {kind.name: kind for kind in (SLM, DMD, CAMERA, PHOTODIODE, LASER, METER, SHUTTER)}
MODELS = {name: spec for kind in KINDS.values() for name, spec in kind.models.items()}


def check_conformance(device: Any, emit_w: float | None = None) -> None:
    """Raise `AssertionError` at the first breach of the device's contract. Closes the device.

    A laser is switched on only if `emit_w` gives the power. A shutter is opened briefly.
    """
    try:
        expect(isinstance(identity := device.identify(), str) and identity, "identify() gives some text")
        (kind := kind_of(device.spec)).conformance(device)
        if kind is LASER and emit_w is not None:
            check_emission(device, emit_w)
    finally:
        device.close()
    device.close()
