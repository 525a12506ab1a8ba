"""Calls across the contracts as plain values, and stand-in devices that hand each call to a function."""

import hashlib
import inspect
import json
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hil_devices import contracts, specs
from hil_devices.clock import Clock

CLOCK = "(clock)"

_CONTRACTS: dict[type, type] = {
    specs.SlmSpec: contracts.PhaseModulator,
    specs.DmdSpec: contracts.Dmd,
    specs.CameraSpec: contracts.Camera,
    specs.LaserSpec: contracts.Laser,
    specs.MeterSpec: contracts.PowerMeter,
    specs.ShutterSpec: contracts.Shutter,
}
_TOLERANCE = 1e-9  # a computed setting may differ in its last bits on another machine


class Call(NamedTuple):
    device: str
    method: str
    arguments: dict[str, Any]

    def on(self, targets: Mapping[str, Any]) -> Any:
        return getattr(targets[self.device], self.method)(*self.arguments.values())

    def as_command(self) -> list[Any]:
        """What a record keeps. Deadlines are left out: they say how long to wait, not what to do."""
        arguments = {name: plain(value) for name, value in self.arguments.items() if name != "timeout_s"}
        return [self.device, self.method, arguments]


Handler = Callable[[Call], Any]


def plain(value: Any) -> Any:
    """Ready for JSON. A pattern becomes its digest: 60,000 full-HD patterns would be 124 GB."""
    if isinstance(value, np.ndarray) and value.ndim > 1:
        digest = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
        return f"{value.dtype.name}{list(value.shape)} {digest[:16]}"
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return [plain(item) for item in value] if isinstance(value, tuple | list) else value


def same(first: Any, second: Any) -> bool:
    if first == second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second))
    numbers = isinstance(first, float) and isinstance(second, float)
    return numbers and math.isclose(first, second, rel_tol=_TOLERANCE)


def spell(command: list[Any]) -> str:
    device, method, arguments = command[:3]
    return (
        f"{device}.{method}({', '.join(f'{name}={json.dumps(value)}' for name, value in arguments.items())})"
    )


class StandIn:
    """Keeps the contracts given, by passing every call to `handle`."""

    def __init__(self, name: str, spec: specs.Spec | None, kept: list[type], handle: Handler) -> None:
        self.name, self.spec = name, spec
        for contract in kept:
            for method, defaults in _methods(contract).items():
                setattr(self, method, _forwarder(name, method, defaults, handle))

    def close(self) -> None:
        """Whoever opened the real device closes it."""


def stand_ins(
    device_specs: Mapping[str, specs.Spec], sequencers: list[str], handle: Handler
) -> tuple[dict[str, Any], Any]:
    """A bench's devices, and its clock."""
    devices = {
        name: StandIn(
            name, spec, [_CONTRACTS[type(spec)], *[contracts.Sequencer] * (name in sequencers)], handle
        )
        for name, spec in device_specs.items()
    }
    return devices, StandIn(CLOCK, None, [Clock], handle)


@cache
def _methods(contract: type) -> dict[str, dict[str, Any]]:
    """Each method's parameters in order, with their defaults."""
    return {
        name: {each.name: each.default for each in list(inspect.signature(function).parameters.values())[1:]}
        for name, function in inspect.getmembers(contract, inspect.isfunction)
        if not name.startswith("_") and name != "close"
    }


def _forwarder(device: str, method: str, defaults: dict[str, Any], handle: Handler) -> Callable[..., Any]:
    def forward(*positional: Any, **named: Any) -> Any:
        arguments = defaults | dict(zip(defaults, positional, strict=False)) | named
        missing = any(value is inspect.Parameter.empty for value in arguments.values())
        if missing or max(len(arguments), len(positional)) > len(defaults):
            raise TypeError(f"{device}.{method} takes ({', '.join(defaults)})")
        return handle(Call(device, method, arguments))

    return forward
