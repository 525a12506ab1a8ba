"""The range in which a metric passes."""

import math
from typing import Self

from pydantic import model_validator

from hil_devices.settings import Number, Settings


class Limit(Settings):
    """The values of a metric that pass. Either side may be left open."""

    min: Number | None = None
    """Lowest value that passes."""
    max: Number | None = None
    """Highest value that passes."""

    @model_validator(mode="after")
    def _can_pass(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min must not exceed max")
        return self

    def admits(self, value: float) -> bool:
        """NaN and infinity never pass."""
        is_within = (self.min is None or value >= self.min) and (self.max is None or value <= self.max)
        return is_within and math.isfinite(value)

    def __str__(self) -> str:
        sides = {"≥": self.min, "≤": self.max}
        return " and ".join(f"{sign} {bound:g}" for sign, bound in sides.items() if bound is not None)
