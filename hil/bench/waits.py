"""Makes `time.sleep` count on a virtual clock, as it does on the bench's real one."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from hil_devices.clock import Clock

_real_sleep = time.sleep
_clocks: list[tuple[Clock, Callable[[], int]]] = []
_replaced: list[tuple[dict[str, Any], str]] = []
_lock = threading.Lock()


def _counted_sleep(seconds: float, /) -> None:
    """It really waits too, since the caller may be waiting for something other than the bench."""
    _real_sleep(seconds)
    # The standard library sleeps when it polls, a number of times that no seed decides.
    if not _is_standard(sys._getframe(1).f_globals):
        for clock, driving_thread in list(_clocks):
            if driving_thread() == threading.get_ident():
                clock.sleep(seconds)


@contextmanager
def counting_sleeps(clock: Clock, driving_thread: Callable[[], int]) -> Iterator[None]:
    """Advance `clock` by the time asked for, not the time taken, so that frames repeat.

    Args:
        driving_thread: Says which thread's sleeps count.
    """
    with _lock:
        _clocks.append((clock, driving_thread))
        # `from time import sleep` has left the function under other names too.
        for namespace in _namespaces():
            for name in [name for name, value in list(namespace.items()) if value is _real_sleep]:
                namespace[name] = _counted_sleep
                _replaced.append((namespace, name))
    try:
        yield
    finally:
        with _lock:
            _clocks.remove((clock, driving_thread))
            while _replaced and not _clocks:
                namespace, name = _replaced.pop()
                if namespace.get(name) is _counted_sleep:
                    namespace[name] = _real_sleep


def _namespaces() -> Iterator[dict[str, Any]]:
    yield vars(time)
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            namespace = object.__getattribute__(module, "__dict__")  # `vars` would load a lazy module
            if namespace is not globals() and not _is_standard(namespace):
                yield namespace


def _is_standard(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).partition(".")[0] in sys.stdlib_module_names
