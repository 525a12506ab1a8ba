"""What each method of a contract does to its device. Retries, records and resume follow these marks."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeVar

from hil_devices.errors import InputError

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Mark:
    role: Literal["setting", "reading", "action"]
    undoes: str | None = None
    """A setting that no longer holds after this method."""
    needs_context: bool = False
    """Whether its effect depends on how the other devices were set at the time."""
    passes: bool = False
    """Whether an action leaves nothing behind, as a trigger does, so that its block may be taken again."""

    @property
    def lasts(self) -> bool:
        return self.role == "action" and not self.passes

    def __call__(self, method: Method) -> Method:
        vars(method)["mark"] = self
        return method


setting = Mark("setting")
"""Only its latest call counts, so it is safe to send again: a power, a pattern, an absolute position."""
reading = Mark("reading")
"""It changes nothing. A record keeps its reply whole."""
action = Mark("action")
"""Each call counts, so it is never sent again: a relative move."""
passing = Mark("action", passes=True)


@cache
def marks_of(contract: type) -> dict[str, Mark]:
    """The methods of a contract, but for `close`, which belongs to whoever opened the device."""
    methods = {
        name: function
        for name, function in inspect.getmembers(contract, inspect.isfunction)
        if not name.startswith("_") and name != "close"
    }
    if unmarked := [name for name, function in methods.items() if "mark" not in vars(function)]:
        raise InputError(
            f"{contract.__name__}.{unmarked[0]} must be marked @hil.setting, @hil.reading or @hil.action"
        )
    return {name: vars(function)["mark"] for name, function in methods.items()}
