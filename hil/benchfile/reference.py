"""Writes the manual's list of every bench-file key, from the schema."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hil.benchfile.scenarios.shipped import SHIPPED
from hil.benchfile.tables import Acquisition, CalibrationSettings, Document, Safety
from hil.results.limit import Limit
from hil_devices.kinds.shipped import KINDS
from hil_sim.emulation.faults import Fault
from hil_sim.layout.parts import PARTS

HEADING = "## Every key\n"
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
_BOUNDS |= {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}  # as pydantic leaves a bound added to an alias


def key_reference() -> str:
    lines = [
        HEADING,
        "`python -m hil.benchfile.reference docs/bench-file.md` writes this part from the schema.\n",
        "Every `emulator` table also takes the numeric keys of its own device or part, but for `shape` and\n"
        '`bits`. A key that is repeated there is the truth: a value, or an error such as `"+3%"`.\n',
    ]
    for title, model, *notes in _tables():
        rows = [
            f"| `{key}` | {_allowed(rule)} | {_default(rule)} | {_text(rule)} |" for key, rule in _keys(model)
        ]
        if rows or notes:
            lines += [f"### {title}\n", *(f"{note}\n" for note in notes)]
        if rows:
            lines += ["| Key | Allowed | Default | Meaning |", "|---|---|---|---|", *rows, ""]
    return "\n".join(lines)


def _tables() -> Iterator[tuple[Any, ...]]:
    yield "Top level", Document
    for name, model in (
        ("safety", Safety),
        ("acquisition", Acquisition),
        ("calibration", CalibrationSettings),
    ):
        yield f"`[{name}]`", model
    for name, known in KINDS.items():
        models = ", ".join(f"`{model}`" for model in known.models)
        yield f"Device: {name}", known.spec, f"Models: {models}."
        yield f"Device: {name}, `setup`", known.setup
        yield f"Device: {name}, `emulator`", known.truth_table()
    for kind, part in PARTS.items():
        yield f"Part: {kind}", part, part.__doc__
        if truth := part.model_fields.get("emulator"):
            yield f"Part: {kind}, `emulator`", truth.annotation
    for name, schema in SHIPPED.items():
        yield f"`[scenarios.{name}]`", schema.options
    yield "`[limits.SCENARIO]`: each metric", Limit
    yield "`[[faults]]`", Fault


def _keys(model: type[BaseModel]) -> list[tuple[str, dict[str, Any]]]:
    properties = model.model_json_schema().get("properties", {})
    return [(key, rule) for key, rule in properties.items() if "$ref" not in rule]


def _allowed(rule: dict[str, Any]) -> str:
    if "anyOf" in rule:
        return " or ".join(_allowed(option) for option in rule["anyOf"] if option.get("type") != "null")
    if "enum" in rule or "const" in rule:
        return ", ".join(f"`{json.dumps(value)}`" for value in rule.get("enum") or [rule["const"]])
    if "prefixItems" in rule:
        return f"{len(rule['prefixItems'])} × {_allowed(rule['prefixItems'][0])}"
    if "items" in rule:
        return f"list of {_allowed(rule['items'])}"
    kind = "file" if rule.get("format") == "path" else rule.get("type", "object").replace("object", "table")
    bounds = [(sign, rule[word]) for word, sign in _BOUNDS.items() if word in rule]
    # A key may inherit several bounds; the tightest on each side is shown.
    lower = sorted((bound for bound in bounds if bound[0] in "≥>"), key=lambda b: (b[1], b[0] == ">"))[-1:]
    upper = sorted((bound for bound in bounds if bound[0] in "≤<"), key=lambda b: b[1])[:1]
    return f"{kind} {' and '.join(f'{sign} {value:g}' for sign, value in lower + upper)}".strip()


def _default(rule: dict[str, Any]) -> str:
    if "default" not in rule:
        return "required"
    value = rule["default"]
    return (
        ""
        if value in (None, {}, [])
        else f"`{value:g}`"
        if isinstance(value, float)
        else f"`{json.dumps(value)}`"
    )


def _text(rule: dict[str, Any]) -> str:
    return " ".join(rule.get("description", "").split())


if __name__ == "__main__":
    page = Path(sys.argv[1])
    page.write_text(
        page.read_text(encoding="utf-8").partition(HEADING)[0] + key_reference(), encoding="utf-8"
    )
