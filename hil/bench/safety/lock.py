"""One process at a time on each device. The system releases a lock when its holder dies."""

import hashlib
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hil_devices.drivers.options import DriverOptions
from hil_devices.errors import InputError, SafetyError


def address_of(options: DriverOptions) -> str:
    return options.address() or options.model_dump_json(exclude={"timeout_s"})


def lock_for(address: str) -> FileLock:
    """Named after the device's address, so that two files for one bench exclude each other too."""
    digest = hashlib.sha256(address.encode("utf-8")).hexdigest()[:16]
    return FileLock(Path(tempfile.gettempdir(), f"optics-hil-{digest}.lock"), mode=0o666, thread_local=False)


@contextmanager
def locked(drivers: Mapping[str, DriverOptions]) -> Iterator[None]:
    owners: dict[str, str] = {}
    for name, options in drivers.items():
        if (owner := owners.setdefault(address_of(options), name)) != name:
            raise InputError(f"devices.{owner}.driver and devices.{name}.driver name the same device")
    with ExitStack() as locks:
        for address, name in owners.items():
            try:
                locks.enter_context(lock_for(address).acquire(timeout=0))
            except Timeout:
                raise SafetyError(
                    f"{name} is in use by another run on this computer: wait for it, or stop it"
                ) from None
        yield
