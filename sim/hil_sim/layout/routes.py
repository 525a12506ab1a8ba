"""The order in which light meets a bench's devices and parts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hil_devices.errors import InputError
from hil_devices.settings import Settings, Spec
from hil_sim.layout.figures import true_figures
from hil_sim.layout.parts import Iris, Medium, Part, Splitter

Stop = tuple[str, Part | Spec]


def bends(part: Part) -> bool:
    """Whether it moves or turns a ray, as a gap, a lens and a relay do."""
    return not np.array_equal(part.rays(), np.eye(2))


@dataclass(frozen=True)
class Layout:
    wavelength_m: float
    specs: Mapping[str, Spec]
    parts: Mapping[str, Part]
    path: Sequence[str]

    def as_built(self, truths: Mapping[str, Settings]) -> "Layout":
        """The same path with its true figures. `truths` holds the devices' `emulator` tables."""
        specs = {name: true_figures(spec, truths[name]) for name, spec in self.specs.items()}
        return replace(self, specs=specs, parts={name: part.as_built() for name, part in self.parts.items()})

    def routes(self) -> Iterator[list[Stop]]:
        """Every way from the laser to an end of the path or of a splitter's branch."""
        return self._routes(self.path, [])

    def _routes(self, names: Sequence[str], before: list[Stop]) -> Iterator[list[Stop]]:
        route = list(before)
        branches = []
        for name in names:
            item = self.parts[name] if name in self.parts else self.specs[name]
            if isinstance(item, Splitter) and item.branch:
                branches.append((item.branch, [*route, (name, item.reflected())]))
            route.append((name, item))
        yield route
        for branch, start in branches:
            yield from self._routes(branch, start)

    def route(self, end: str) -> list[Stop]:
        """What light meets from the laser up to `end`, which is the last stop."""
        for route in self.routes():
            names = [name for name, _ in route]
            if end in names:
                return route[: names.index(end) + 1]
        raise InputError(f"optics.path: no light reaches {end!r}; add it to the path or to a branch")

    def rays(self, start: str, end: str) -> NDArray[np.float64]:
        """The ray-transfer matrix between two stops."""
        route = self.route(end)
        names = [name for name, _ in route]
        if start not in names:
            raise InputError(f"optics.path: {start!r} must come before {end!r}")
        total = np.eye(2)
        for _, item in route[names.index(start) + 1 : -1]:
            if isinstance(item, Part):
                total = item.rays() @ total
        return total

    def imaged_stop(self, panel: str) -> str | None:
        """The first iris or medium onto which a panel is imaged, which limits the part in use."""
        for route in self.routes():
            names = [name for name, _ in route]
            for name, item in route[names.index(panel) :] if panel in names else ():
                if isinstance(item, Iris | Medium) and not self.rays(panel, name)[0, 1]:
                    return name
        return None

    def transmission(self, end: str) -> float:
        """The largest share of the laser's power that can reach `end`: only neutral losses count."""
        shares = [
            np.linalg.norm(item.jones(), 2) for _, item in self.route(end)[:-1] if isinstance(item, Part)
        ]
        return float(np.prod(shares) ** 2)
