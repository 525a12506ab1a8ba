"""What a device was told, and when."""

import math
from bisect import bisect_right
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Timeline(Generic[Value]):
    """A setting's history, so that a frame can be rendered from the values in force while it was exposed."""

    def __init__(self, initial: Value) -> None:
        self._times_s = [-math.inf]
        self._values = [initial]

    @property
    def latest(self) -> Value:
        return self._values[-1]

    def append(self, time_s: float, value: Value) -> None:
        self._times_s.append(max(time_s, self._times_s[-1]))
        self._values.append(value)

    def spans(self, start_s: float, end_s: float) -> list[tuple[float, float, Value]]:
        """The values in force during an interval, each with the times at which it began and was replaced."""
        first, last = (bisect_right(self._times_s, time_s) - 1 for time_s in (start_s, end_s))
        ends = [*self._times_s[first + 1 : last + 1], math.inf]
        return list(zip(self._times_s[first : last + 1], ends, self._values[first : last + 1], strict=True))

    def forget(self, before_s: float) -> None:
        """Drop what had been replaced by `before_s`, so that a long run holds no more than a short one."""
        stale = bisect_right(self._times_s, before_s) - 1
        if stale > 0:
            del self._times_s[:stale], self._values[:stale]
            self._times_s[0] = -math.inf
