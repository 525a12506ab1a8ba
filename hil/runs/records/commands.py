"""Calls across the contracts as plain values, and devices that hand each call to a function."""

import hashlib
import inspect
import json
import math
from collections import namedtuple
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from hil_devices.clock import Clock
from hil_devices.contracts import Region
from hil_devices.errors import InputError
from hil_devices.kinds.kind import kind_of
from hil_devices.marks import Mark, marks_of
from hil_devices.settings import Spec

CLOCK = "(clock)"

_TOLERANCE = 1e-9  # a computed setting may differ in its last bits on another machine


class Call(NamedTuple):
    device: str
    method: str
    arguments: dict[str, Any]
    mark: Mark
    keyword_only: tuple[str, ...] = ()

    @property
    def positional(self) -> list[Any]:
        """A driver may give its parameters other names than the contract does."""
        return [value for name, value in self.arguments.items() if name not in self.keyword_only]

    @property
    def keywords(self) -> dict[str, Any]:
        return {name: self.arguments[name] for name in self.keyword_only}

    def on(self, targets: Mapping[str, Any]) -> Any:
        return getattr(targets[self.device], self.method)(*self.positional, **self.keywords)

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
        return plain(value.tolist())
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if not isinstance(value, str | int | float | None):
        raise InputError(
            f"a record cannot keep a {type(value).__name__}: a device's arguments and replies must be "
            "numbers, text, arrays, or tuples and dicts of them"
        )
    return value


def whole(reply: Any) -> Any:
    """A reply ready for JSON, with nothing left out: an array may be the very data of the run."""
    if isinstance(reply, np.ndarray):
        return {"array": plain(reply.tolist()), "dtype": reply.dtype.name}
    if isinstance(reply, dict):
        return {"table": {key: whole(value) for key, value in reply.items()}}
    if isinstance(reply, tuple) and hasattr(reply, "_fields") and not isinstance(reply, Region):
        return {"named": {key: whole(value) for key, value in zip(reply._fields, reply, strict=True)}}
    return [whole(item) for item in reply] if isinstance(reply, tuple | list) else plain(reply)


def restored(reply: Any) -> Any:
    """What `whole` was given, with any list as a tuple."""
    match reply:
        case {"array": values, "dtype": dtype}:
            return np.array(restored(values), dtype)
        case {"complex": parts}:
            return complex(*parts)
        case {"named": fields}:
            return namedtuple("Reply", fields)(*map(restored, fields.values()))
        case {"table": table}:
            return {key: restored(value) for key, value in table.items()}
        case list():
            return tuple(map(restored, reply))
    return reply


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


class Relayed:
    """Keeps the contracts given, by passing every call to `handle`."""

    def __init__(self, name: str, spec: Spec | None, contracts: list[type], handle: Handler) -> None:
        self.name, self.spec = name, spec
        for contract in contracts:
            for method, mark in marks_of(contract).items():
                _, *parameters = inspect.signature(getattr(contract, method)).parameters.values()
                setattr(self, method, _forwarder(name, method, mark, parameters, handle))

    def close(self) -> None:
        """Whoever opened the real device closes it."""


def relayed(specs: Mapping[str, Spec], extended: list[str], handle: Handler) -> tuple[dict[str, Any], Any]:
    """A bench's devices, and its clock. Those in `extended` keep their kinds' optional contracts too."""
    devices = {}
    for name, spec in specs.items():
        kind = kind_of(spec)
        devices[name] = Relayed(
            name, spec, [kind.contract, *(kind.optional if name in extended else ())], handle
        )
    return devices, Relayed(CLOCK, None, [Clock], handle)


def _forwarder(
    device: str, method: str, mark: Mark, parameters: list[inspect.Parameter], handle: Handler
) -> Callable[..., Any]:
    defaults = {each.name: each.default for each in parameters}
    keyword_only = tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)

    def forward(*positional: Any, **named: Any) -> Any:
        arguments = defaults | dict(zip(defaults, positional, strict=False)) | named
        missing = any(value is inspect.Parameter.empty for value in arguments.values())
        if missing or max(len(arguments), len(positional)) > len(defaults):
            raise TypeError(f"{device}.{method} takes ({', '.join(defaults)})")
        return handle(Call(device, method, arguments, mark, keyword_only))

    return forward
