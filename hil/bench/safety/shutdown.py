"""Light off first, however a run ends."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

from hil_devices.kinds.kind import kind_of
from hil_devices.kinds.laser import is_by_hand

_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")  # Ctrl-C, a polite kill, a closed terminal, Ctrl-Break
# Ctrl-Z, and a background job that touches its terminal. A suspended run could not switch its laser off.
_SUSPENDING = ("SIGTSTP", "SIGTTIN", "SIGTTOU")
STOP_SIGNALS = [getattr(signal, name) for name in _ENDING + _SUSPENDING if hasattr(signal, name)]


def safest_first(spec: object) -> tuple[int, bool]:
    """A sort key: lasers, then shutters, then other hazards, then the rest."""
    return kind_of(spec).safety_rank, not is_hazard(spec)


def is_hazard(spec: object) -> bool:
    """Whether a device has to be made safe, as lasers and shutters do, and can be."""
    return kind_of(spec).make_safe is not None and not is_by_hand(spec)


def make_safe(device: Any) -> None:
    if is_hazard(device.spec) and (action := kind_of(device.spec).make_safe):
        action(device)


def needs_making_safe(spec: object) -> bool:
    """Whether a device would stay a hazard if it were only closed, as a high-voltage supply might."""
    return is_hazard(spec) and not kind_of(spec).closes_safe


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
                    make_safe(device)
        if callable(original := previous[number]):
            original(number, frame)
        raise KeyboardInterrupt(signal.Signals(number).name)

    previous: dict[int, Any] = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    with _handling(stop):
        yield
