"""The one store of what has been measured about a bench's devices."""

from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping
from typing import Generic, TypeVar, cast

from pydantic import JsonValue

from hil.bench.facts import Fact, Facts, Key
from hil.benchfile.validation import choose
from hil_devices.errors import InputError

FactT = TypeVar("FactT", bound=Fact)
Value = TypeVar("Value")

MeasuringStep = Callable[[], None]
"""Takes frames, and puts one or more facts in the store."""
Request = Mapping[str, JsonValue]
"""The options that a user chose for a step."""
Supervisor = Callable[[str, Request, MeasuringStep], None]
"""Is given each step, with its name and request, and sees that its facts reach the store."""


class Calibration:
    """Typed facts about each device: `bench.calibration.require(Gamma, "slm1")`."""

    def __init__(self, devices: Collection[str], measure_fact: Callable[[type[Fact], str], None]) -> None:
        """`measure_fact` runs the step that gives a kind of fact about a device, if there is such a step."""
        self._devices, self._measure_fact = devices, measure_fact
        self._facts: dict[Key, Fact] = {}
        self._in_step = False
        self.after_step: Callable[[], None] = lambda: None
        self.supervisor: Supervisor = lambda name, request, step: step()
        """A record puts its own here, to keep what each step found or to hand it back in a replay."""

    def require(self, kind: type[FactT], device: str) -> FactT:
        """A fact about a device. If it is missing, the bench is lit and the fact is measured."""
        if (kind, device) not in self._facts:
            choose(dict.fromkeys(self._devices), device, "the device")
            self._measure_fact(kind, device)
        if (fact := self.get(kind, device)) is None:
            raise InputError(f"no step measures the {kind.__name__} of {device} on this bench")
        return fact

    def get(self, kind: type[FactT], device: str) -> FactT | None:
        """A fact about a device, if it is known. This never measures."""
        return cast(FactT | None, self._facts.get((kind, device)))

    def put(self, device: str, *facts: Fact) -> None:
        self._facts.update({(type(fact), device): fact for fact in facts})

    def discard(self, kind: type[Fact], device: str) -> None:
        self._facts.pop((kind, device), None)

    def facts(self) -> dict[Key, Fact]:
        """A copy of all that is known."""
        return dict(self._facts)

    def reset_to(self, facts: Facts) -> None:
        self._facts = dict(facts)

    def forget(self) -> None:
        """Go back to the bench file's figures. Each fact is measured again when it is next required."""
        self.reset_to({})

    def run_step(self, name: str, step: MeasuringStep, request: Request | None = None) -> None:
        """Every measuring step runs through here. One that fails leaves no facts behind.

        Args:
            name: What records call the step. A later release finds the step's facts by it.
        """
        if self._in_step:  # a step within a step is a part of the outer one
            step()
            return
        before, self._in_step = self.facts(), True
        try:
            self.supervisor(name, request or {}, step)
        except BaseException:
            self.reset_to(before)
            raise
        finally:
            self._in_step = False
            self.after_step()


class Figures(MutableMapping[str, Value], Generic[FactT, Value]):
    """A view of the store with one figure for each device: the measured one, or else the nominal one."""

    def __init__(
        self,
        store: Calibration,
        kind: type[FactT],
        from_fact: Callable[[FactT], Value],
        to_fact: Callable[[Value], FactT],
    ) -> None:
        self._store, self._kind, self._from_fact, self._to_fact = store, kind, from_fact, to_fact
        self.nominal: dict[str, Value] = {}

    def __getitem__(self, device: str) -> Value:
        fact = self._store.get(self._kind, device)
        return self.nominal[device] if fact is None else self._from_fact(fact)

    def __setitem__(self, device: str, value: Value) -> None:
        choose(self.nominal, device, "the device")
        self._store.put(device, self._to_fact(value))

    def __delitem__(self, device: str) -> None:
        self._store.discard(self._kind, device)

    def __iter__(self) -> Iterator[str]:
        return iter(self.nominal)

    def __len__(self) -> int:
        return len(self.nominal)
