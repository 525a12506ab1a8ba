"""Opening and closing a bench's devices: light first both ways, and every device whatever the others do."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hil.bench.safety.shutdown import is_hazard, make_safe, needs_making_safe, safest_first, uninterrupted
from hil_devices.errors import DeviceError, SafetyError
from hil_devices.kinds.laser import is_by_hand
from hil_devices.settings import Spec

Openers = Mapping[str, Callable[[], Any]]


class Absent:
    """Takes the place of a device that did not open. Every request raises the reason."""

    def __init__(self, name: str, spec: Spec, reason: DeviceError) -> None:
        self.name, self.spec, self.reason = name, spec, reason

    def close(self) -> None:
        """There is nothing to release."""

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def refuse(*arguments: object, **keywords: object) -> None:
            raise self.reason

        return refuse


class Session:
    def __init__(self, specs: Mapping[str, Spec]) -> None:
        self._specs = dict(sorted(specs.items(), key=lambda item: safest_first(item[1])))
        self.devices: dict[str, Any] = {}
        self.left_dark = False
        """Whether every hazard, such as a laser, has been made safe, or had never answered."""

    @contextmanager
    def opened(self, openers: Openers) -> Iterator[None]:
        """A device that fails to open becomes `Absent`, so that one attempt finds all that is wrong."""
        try:
            for name, spec in self._specs.items():
                try:
                    self.devices[name] = openers[name]()
                except DeviceError as error:
                    self.devices[name] = Absent(name, spec, error)
            yield
        except BaseException as error:
            if failure := self._close():
                if not self.left_dark and isinstance(error, Exception):
                    raise SafetyError(f"{failure}\nThe run had stopped because: {error}") from error
                error.add_note(str(failure))
            raise
        if failure := self._close():
            raise failure

    def absent(self) -> list[Absent]:
        return [device for device in self.devices.values() if isinstance(device, Absent)]

    def require_all(self) -> None:
        if absent := self.absent():
            answered = [name for name, device in self.devices.items() if device not in absent]
            reasons = "\n".join(f"  {device.reason}" for device in absent)
            raise DeviceError(
                f"{len(absent)} of {len(self.devices)} devices did not open:\n{reasons}\n"
                f"These answered: {', '.join(answered) or 'none'}."
            )

    def _close(self) -> DeviceError | SafetyError | None:
        failures: dict[str, Exception] = {}
        with uninterrupted():
            for name, device in self.devices.items():
                try:
                    try:
                        if needs_making_safe(self._specs[name]) and not isinstance(device, Absent):
                            make_safe(device)
                    finally:
                        device.close()
                except Exception as error:
                    failures[name] = error
            lit = [name for name in failures if is_hazard(self._specs[name])]
            self.left_dark = not lit
        reasons = "; ".join(map(str, failures.values()))
        if lit:
            return SafetyError(f"THE LIGHT MAY STILL BE ON: check {', '.join(lit)} by hand. {reasons}")
        dark = "" if any(map(is_by_hand, self._specs.values())) else " is dark, but"
        return DeviceError(f"the bench{dark} did not close cleanly: {reasons}") if failures else None
