"""A process that outlives the harness, and darkens the bench if the harness was killed.

It reads one line that lists the lasers and shutters, answers that it is ready, and waits. A second line
stands it down. If the pipe closes without one, it opens each of those devices and closes it dark.
"""

import json
import os
import pkgutil
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import Any

from hil.bench.safety.lock import address_of, lock_for
from hil.bench.safety.shutdown import make_safe
from hil_devices.clock import WallClock
from hil_devices.drivers.options import DriverOptions
from hil_devices.drivers.registry import open_driver, parse_driver
from hil_devices.drivers.support import Worker
from hil_devices.errors import SafetyError
from hil_devices.kinds.kind import kind_of
from hil_devices.settings import Spec

RETRY_FOR_S = 10.0
"""The system may take a moment to free a dead process's port."""
START_TIMEOUT_S = 60.0


class Watchdog:
    def __init__(self, lights: Mapping[str, tuple[Spec, DriverOptions]]) -> None:
        # Out of reach of whatever is sent to the harness's console or process group.
        detached: dict[str, Any] = {"start_new_session": True}
        if sys.platform == "win32":
            detached = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
        self._process = subprocess.Popen(
            # -P: a user's own `devices.py` in the working folder must not be imported instead.
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
            **detached,
        )
        self._worker = Worker("the watchdog", START_TIMEOUT_S)
        orders = [
            (
                name,
                f"{type(spec).__module__}:{type(spec).__qualname__}",
                spec.model_dump(mode="json"),
                options.model_dump(mode="json"),
            )
            for name, (spec, options) in lights.items()
        ]
        try:
            self._worker.call(lambda: self._brief(json.dumps([sys.path, orders])))
        except BaseException:
            self._process.kill()
            self._worker.stop(self._process.communicate)
            raise

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def release(self, is_dark: bool) -> None:
        """Stand it down if the bench is known to be dark. If not, it makes its own attempt now."""
        self._worker.stop(lambda: self._process.communicate("stand down\n" if is_dark else ""))

    def _brief(self, orders: str) -> None:
        assert self._process.stdin is not None and self._process.stdout is not None
        print(orders, file=self._process.stdin, flush=True)
        if self._process.stdout.readline() != "ready\n":
            raise SafetyError("the watchdog did not start, so the bench was not opened")


def _was_stood_down(harness: int) -> bool:
    """Wait for the harness's word or its death. A forked child can hold its pipe open after that."""
    heard: list[bytes] = []
    listener = threading.Thread(target=lambda: heard.append(os.read(0, 64)), daemon=True)
    listener.start()
    while listener.is_alive() and os.getppid() == harness:
        listener.join(0.1)
    listener.join(0.1)
    return any(heard)


def _darken(name: str, spec: Spec, options: DriverOptions) -> None:
    deadline = time.monotonic() + RETRY_FOR_S
    while True:
        try:
            with closing(open_driver(name, spec, options, WallClock())) as device:
                make_safe(device)
            return
        except Exception as error:
            if time.monotonic() > deadline:
                with suppress(OSError):
                    print(f"watchdog: {name} MAY STILL BE ON: {error}", file=sys.stderr)
                return
            time.sleep(0.2)


def main() -> None:
    harness = os.getppid()
    # A driver may print. That must not be taken for our answer, nor fail once the harness's pipe has closed.
    to_harness, sys.stdout = sys.stdout, sys.stderr
    folders, orders = json.loads(sys.stdin.readline())
    sys.path += folders  # last, for a lab's own driver beside its bench file
    lights = []
    for name, spec_class, figures, options in orders:
        spec = pkgutil.resolve_name(spec_class).model_validate(figures)
        lights.append((name, spec, parse_driver(kind_of(spec).name, options)))
    with ExitStack() as locks:
        # The next run's watchdog waits here, so that run cannot begin while this one is still darkening.
        for _, _, options in lights:
            locks.enter_context(lock_for(f"watchdog {address_of(options)}").acquire(START_TIMEOUT_S))
        print("ready", file=to_harness, flush=True)
        if not _was_stood_down(harness):
            # All at once: a device that does not answer must not delay another.
            threads = [threading.Thread(target=_darken, args=light) for light in lights]
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()


if __name__ == "__main__":
    main()
