"""Keeps what each measuring step found, with the span of the record's commands that measured it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass

import h5py
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, JsonValue

from hil.bench.bench import Bench
from hil.bench.calibration import MeasuringStep, Request
from hil.bench.facts import FACT_KINDS, Fact, Facts, Key, by_device
from hil.bench.handover import Handover
from hil.runs.records.store import Record

_STEPS = "result/steps"
_ARRAYS = "result/step_arrays"
_DIGEST_LENGTH = 16


class Span(BaseModel):
    """One run of a measuring step, as the record holds it."""

    name: str
    request: dict[str, JsonValue]
    start: int
    stop: int
    """Its commands are the record's lines `start` up to `stop`, counted from 0."""
    facts: dict[str, dict[str, JsonValue]]
    handover: JsonValue


class SpanLog:
    """Supervises a recorded bench's measuring steps."""

    def __init__(self, bench: Bench, position: Callable[[], int]) -> None:
        """`position` tells how many of the record's lines the run has been through."""
        self._bench, self._position = bench, position
        self._spans: list[Span] = []
        self._arrays: dict[str, NDArray] = {}

    def __call__(self, name: str, request: Request, step: MeasuringStep) -> None:
        store = self._bench.calibration
        start, before = self._position(), store.facts()
        step()
        span = {
            "name": name,
            "request": request,
            "start": start,
            "stop": self._position(),
            "facts": pack_new_facts(before, store.facts(), self._arrays),
            "handover": _pack(Handover.of(self._bench), self._arrays),
        }
        self._spans.append(Span.model_validate(span))

    def write(self, file: h5py.File) -> None:
        """With the result, because a resumed run goes through every step again and notes it afresh."""
        file[_STEPS] = json.dumps([span.model_dump() for span in self._spans])
        arrays = file.create_group(_ARRAYS)
        for name, array in self._arrays.items():
            arrays[name] = array


def read_spans(record: Record) -> list[Span]:
    """A record of format 1 has none, and nor has that of an interrupted run."""
    if _STEPS not in record.file:
        return []
    return [Span.model_validate(span) for span in json.loads(record.file[_STEPS][()])]


def read_facts(record: Record, span: Span) -> dict[Key, Fact]:
    """A kind of fact that this version does not know is left out, since nothing here could ask for it."""
    return {
        (FACT_KINDS[name], device): FACT_KINDS[name].model_validate(_unpack(stored, record))
        for device, facts in span.facts.items()
        for name, stored in facts.items()
        if name in FACT_KINDS
    }


def read_handover(record: Record, span: Span) -> Handover:
    return Handover.model_validate(_unpack(span.handover, record))


def pack_new_facts(before: Facts, after: Facts, arrays: dict[str, NDArray]) -> JsonValue:
    """The facts that a step added or replaced, in the form of `Span.facts`."""
    return _pack(by_device({key: fact for key, fact in after.items() if before.get(key) is not fact}), arrays)


def _pack(value: object, arrays: dict[str, NDArray]) -> JsonValue:
    """As JSON. An array goes into `arrays` under its digest, so one that several steps share is kept once."""
    if isinstance(value, np.ndarray):
        digest = hashlib.sha256(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).data)
        name = digest.hexdigest()[:_DIGEST_LENGTH]
        if name not in arrays:
            arrays[name] = value.copy()  # the scenario may go on to change its matrix in place
        return {"array": name}
    if isinstance(value, BaseModel):
        return {name: _pack(getattr(value, name), arrays) for name in type(value).model_fields}
    if is_dataclass(value):
        return {field.name: _pack(getattr(value, field.name), arrays) for field in fields(value)}
    if isinstance(value, Mapping):
        return {key: _pack(item, arrays) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"a record cannot keep a {type(value).__name__}")


def _unpack(value: JsonValue, record: Record) -> object:
    """Lists come back as tuples, which the types that want a list convert."""
    match value:
        case {"array": str(name)}:
            return record.file[_ARRAYS][name][()]
        case dict():
            return {key: _unpack(item, record) for key, item in value.items()}
        case list():
            return tuple(_unpack(item, record) for item in value)
    return value
