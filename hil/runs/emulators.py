"""Keeps an emulator's truth from the code that runs on it. Tests ask for it here, by name."""

from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

from hil.bench.bench import Bench
from hil_devices.errors import InputError
from hil_devices.kinds.kind import kind_of

BEHIND: WeakKeyDictionary[Bench, dict[str, Any]] = WeakKeyDictionary()


def emulators_of(bench: Bench) -> dict[str, Any]:
    """The emulators behind a bench from `open_bench`, by name, for a test to compare with their truth."""
    if bench not in BEHIND:
        raise InputError("only a bench that `open_bench` opened on sim or wire has emulators to look at")
    return BEHIND[bench]


def sealed(emulator: Any) -> Any:
    """The emulator with nothing but its contract, as a real device is."""

    def relay(method: str) -> Any:
        return lambda *arguments, **keywords: getattr(emulator, method)(*arguments, **keywords)

    methods = [name for name in (*kind_of(emulator.spec).marks(), "close") if hasattr(emulator, name)]
    return SimpleNamespace(
        name=emulator.name, spec=emulator.nominal, **{name: relay(name) for name in methods}
    )
