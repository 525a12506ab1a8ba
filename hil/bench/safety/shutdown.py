"""Light off first, however a run ends."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from hil_devices.specs import LaserSpec, ShutterSpec

_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # Ctrl-C, a polite kill, a closed terminal, Ctrl-Break
# Ctrl-Z, and a background job that touches its terminal. A suspended run could not switch its laser off.
_SUSPENDING = ("SIGTSTP", "SIGTTIN", "SIGTTOU")
STOP_SIGNALS = [getattr(signal, name) for name in _ENDING + _SUSPENDING if hasattr(signal, name)]


def light_first(spec: object) -> int:
    """A sort key: lasers, then shutters, then devices that neither give light nor block it."""
    return 0 if isinstance(spec, LaserSpec) else 1 if isinstance(spec, ShutterSpec) else 2


def controls_light(spec: object) -> bool:
    return isinstance(spec, LaserSpec | ShutterSpec)


def darken(device: Any) -> None:
    if isinstance(device.spec, LaserSpec):
        device.set_emission(False)
    elif isinstance(device.spec, ShutterSpec):
        device.set_open(False)


@contextmanager
def _handling(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Only the main thread can handle signals. One that is ignored, as under nohup, stays ignored."""
    previous: dict[int, Any] = {}
    try:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    previous[number] = signal.signal(number, handler)
        yield
    finally:
        for number, original in previous.items():
            signal.signal(number, original)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back a stop signal until the block is done. Every wait in a device has a deadline."""
    held: list[int] = []
    try:
        with _handling(lambda number, frame: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextmanager
def dark_on_signals(devices: Iterable[Any]) -> Iterator[None]:
    """On a stop signal, darken before anything can catch or report it, then stop as Ctrl-C does."""

    def stop(number: int, frame: FrameType | None) -> None:
        with _handling(lambda number, frame: None):
            for device in list(devices):
                with suppress(Exception):  # closing tries again, and reports a failure
                    darken(device)
        if callable(original := previous[number]):
            original(number, frame)
        raise KeyboardInterrupt(signal.Signals(number).name)

    previous: dict[int, Any] = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    with _handling(stop):
        yield
