"""The one limit on the memory that learning may ask for."""

from collections.abc import Mapping

from hil_devices.errors import InputError

MAX_BYTES = 16 * 2**30
FLOAT_BYTES = 4
COMPLEX_BYTES = 8


def check_memory(job: str, needs: Mapping[str, int]) -> None:
    """Refuse a job that is too large, before it allocates anything.

    `needs` maps a description of each part to its bytes. The error quotes the largest part's description, so
    that should name the options which would shrink it.
    """
    if (total := sum(needs.values())) > MAX_BYTES:
        largest = max(needs, key=needs.__getitem__)
        raise InputError(
            f"{job} would need about {total // 2**30:,} GiB of memory, and the limit is "
            f"{MAX_BYTES // 2**30} GiB. The largest part is {largest}"
        )
