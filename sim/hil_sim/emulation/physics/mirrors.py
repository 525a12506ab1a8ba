"""How long each of a DMD's binary planes is seen."""

from collections.abc import Sequence


def plane_times(durations_s: Sequence[float], start_s: float, end_s: float) -> list[float]:
    """The time that each plane of a loop spends on show between two times counted from the loop's start."""
    period_s = sum(durations_s)
    (first, into_first), (last, into_last) = divmod(start_s, period_s), divmod(end_s, period_s)
    times_s, begins_s = [], 0.0
    for duration_s in durations_s:
        before, after = (min(max(into - begins_s, 0.0), duration_s) for into in (into_first, into_last))
        times_s.append((last - first) * duration_s + after - before)
        begins_s += duration_s
    return times_s
