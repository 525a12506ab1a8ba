"""A run's verdict, pictures and calibration, kept in its record so that a report needs nothing else."""

import json
import math
from dataclasses import fields, is_dataclass
from typing import Any, get_args

import h5py
import numpy as np

from hil.bench.bench import Bench
from hil.results.limit import Limit
from hil.results.outcome import Exhibit, Outcome
from hil.results.result import Result
from hil.runs.records import integrity
from hil.runs.records.spans import SpanLog
from hil.runs.records.store import Record, RecordWriter
from hil_devices.errors import InputError

_EXHIBITS = {kind.__name__: kind for kind in get_args(Exhibit)}


def store_result(
    writer: RecordWriter, result: Result, bench: Bench, spans: SpanLog, device_failed: bool
) -> None:
    calibration = writer.file.create_group("calibration")
    for name, settle_s in bench.settle_s.items():
        panel = calibration.create_group(name)
        panel["settle_s"] = settle_s
        if name in bench.gamma:
            panel["phase_rad"] = bench.gamma[name].phase_rad
    group = writer.file.create_group("result")
    group["summary"] = json.dumps(result.to_json() | {"error": result.error, "device_failed": device_failed})
    group["exhibits"] = json.dumps(_pack(result.outcome.exhibits, group.create_group("arrays")))
    spans.write(writer.file)
    integrity.stamp(writer.file)
    writer.commit()


def stored_summary(record: Record) -> dict[str, Any] | None:
    """None if the run was interrupted."""
    return json.loads(record.file["result/summary"][()]) if "result" in record.file else None


def load_result(record: Record) -> Result:
    summary = stored_summary(record)
    if summary is None:
        raise InputError(f"the run in {record.path} was interrupted, so it has no result: use `hil resume`")
    metrics = {name: math.nan if value is None else value for name, value in summary["metrics"].items()}
    exhibits = _unpack(json.loads(record.file["result/exhibits"][()]), record.file["result/arrays"])
    plain = {each.name: summary[each.name] for each in fields(Result) if each.name in summary}
    limits = {name: Limit(**bounds) for name, bounds in plain.pop("limits").items()}
    outcome = Outcome(metrics, exhibits, notes=summary["notes"])
    return Result(
        **plain,
        limits=limits,
        outcome=outcome,
        folder=record.path.parent,
        recorded_failures=summary["failures"],
    )


def _pack(value: Any, arrays: h5py.Group) -> Any:
    if is_dataclass(value):
        return {"exhibit": type(value).__name__, "fields": _pack(vars(value), arrays)["items"]}
    if isinstance(value, dict):
        return {"items": {str(key): _pack(item, arrays) for key, item in value.items()}}
    if isinstance(value, list | tuple | range):
        return [_pack(item, arrays) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    array = np.asarray(value)
    if array.ndim == 0 or array.dtype.kind not in "buifc":
        return array.tolist()
    arrays[name := str(len(arrays))] = array
    return {"array": name}


def _unpack(value: Any, arrays: h5py.Group) -> Any:
    match value:
        case {"exhibit": kind, "fields": given}:
            return _EXHIBITS[kind](**_unpack({"items": given}, arrays))
        case {"items": items}:
            return {key: _unpack(item, arrays) for key, item in items.items()}
        case {"array": name}:
            return arrays[name][()]
        case list():
            return [_unpack(item, arrays) for item in value]
    return value
