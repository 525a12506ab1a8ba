"""A kind of device, declared once."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hil_devices.contracts import Detector
from hil_devices.errors import InputError
from hil_devices.marks import Mark, marks_of
from hil_devices.settings import Delay, Exposure, Settings


class PanelSetup(Settings):
    settle_s: Delay | None = None
    """Wait after each pattern. By default, calibration measures it."""


class DetectorSetup(Settings):
    exposure_s: Exposure = 5e-3
    """The exposure at first, and where a camera's search for one starts."""
    triggered_by: str | None = None
    """The DMD whose trigger output is wired to this detector."""


@dataclass(frozen=True, eq=False)
class Kind:
    """All that the harness needs to know of a kind of device. A bench file names one as "module:OBJECT"."""

    name: str
    spec: type[Settings]
    """The datasheet's figures, which everyone may read. No two kinds share one."""
    contract: type
    """A protocol that extends `Device`, with each method marked as a setting, a reading or an action."""
    emulator: str
    """ "module:Class" of an `Emulator`. It is imported only when it is needed."""
    conformance: Callable[[Any], None] = lambda device: None
    """Raises `AssertionError` if a driver or an emulator breaks the contract."""
    setup: type[Settings] = Settings
    """The `setup` table: the user's choices."""
    truth: str = "hil_devices.settings:Settings"
    """ "module:Class" of the `emulator` table."""
    check: Callable[[str, Any, Any], None] = lambda key, spec, setup: None
    """Raises `InputError` if a spec and a setup do not fit together."""
    make_safe: Callable[[Any], object] | None = None
    """Called when a run fails and before the device closes, by the watchdog if need be."""
    closes_safe: bool = False
    """Whether the contract's `close` makes the device safe by itself."""
    safety_rank: int = 2
    """Devices of a lower rank are opened, made safe and closed first."""
    on_path: bool = True
    """Whether light meets it, so that it must stand in `optics.path`."""
    ends_path: bool = False
    """Whether it absorbs the light."""
    optional: tuple[type, ...] = ()
    """Further contracts, which only some of its drivers keep."""
    models: Mapping[str, Settings] = field(default_factory=dict)
    wire_driver: Mapping[str, str] | None = None
    """The `driver` table that the target `wire` uses for a device whose own driver has no stand-in."""

    def __post_init__(self) -> None:
        self.marks()
        if self.is_detector:
            self._complete_detector()
        _BY_SPEC[self.spec] = self

    def _complete_detector(self) -> None:
        if self.setup is Settings:
            object.__setattr__(self, "setup", DetectorSetup)
        if not issubclass(self.setup, DetectorSetup):
            raise InputError(
                f"the kind {self.name} is a detector, so its setup must extend hil.DetectorSetup"
            )
        for figure in ("bits", "exposure_range_s"):
            if figure not in self.spec.model_fields and not hasattr(self.spec, figure):
                raise InputError(f"the kind {self.name} is a detector, so its spec needs `{figure}`")

    @property
    def is_detector(self) -> bool:
        return Detector in self.contract.__mro__

    def marks(self) -> dict[str, Mark]:
        return {
            name: mark for each in (self.contract, *self.optional) for name, mark in marks_of(each).items()
        }

    def truth_table(self) -> type[Settings]:
        return pkgutil.resolve_name(self.truth)


_BY_SPEC: dict[type, Kind] = {}


def kind_of(spec: object) -> Kind:
    for spec_type in type(spec).__mro__:
        if spec_type in _BY_SPEC:
            return _BY_SPEC[spec_type]
    raise InputError(f"no hil.Kind has a {type(spec).__name__} as its spec")
