"""Checks a table against its schema, and words each mistake with its key and what is allowed."""

import difflib
import json
import pkgutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from hil_devices.errors import InputError
from hil_models.reading import reading

Model = TypeVar("Model", bound=BaseModel)
Choice = TypeVar("Choice")

_UNITS = {"m": "metres", "s": "seconds", "w": "watts", "rad": "radians", "hz": "hertz"}


def validate(
    model: type[Model], table: Any, key: str, folder: Path = Path(), also: Iterable[str] = ()
) -> Model:
    """`key` is the table's dotted name; `also` lists its keys that were taken out beforehand."""
    with worded(model, key, also):
        return model.model_validate(table, context={"folder": folder})


def read_json(model: type[Model], path: Path) -> Model:
    """A file that this package stored."""
    with reading(path, "a JSON file in UTF-8"):
        table = json.loads(path.read_text(encoding="utf-8-sig"))
    try:
        return validate(model, table, "")
    except InputError as error:
        raise InputError(f"{path} is not a {model.__name__} that this version reads:\n{error}") from None


@contextmanager
def worded(model: type[BaseModel], key: str, also: Iterable[str] = ()) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the misspelling is the news.
        mistakes = sorted(error.errors(), key=lambda mistake: mistake["type"] != "extra_forbidden")
        raise InputError("\n".join(_word(model, key, mistake, also) for mistake in mistakes[:5])) from None


def choose(choices: Mapping[str, Choice], name: object, what: str) -> Choice:
    if not isinstance(name, str) or name not in choices:
        raise InputError(f"{what} {name!r} is unknown{_hint(str(name), choices)}")
    return choices[name]


def import_named(name: str, folder: Path, key: str) -> Any:
    """A user's "module:object", from an installed package or a file in `folder`."""
    try:
        with importable(folder):
            return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{key}: cannot import {name!r}: {error}") from None


@contextmanager
def importable(folder: Path) -> Iterator[None]:
    """Inside the block, the modules in `folder` can be imported. Installed ones come first."""
    if str(folder) in sys.path:
        yield
        return
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))


def _hint(name: str, allowed: Iterable[str]) -> str:
    allowed = list(allowed)
    near = difflib.get_close_matches(name.lower(), allowed, n=1)
    return (f". Did you mean {near[0]!r}?" if near else ".") + f" Allowed: {', '.join(allowed) or 'nothing'}"


def _word(model: type[BaseModel], key: str, mistake: Any, also: Iterable[str]) -> str:
    place = mistake["loc"]
    dotted = ".".join(str(step) for step in (key, *place) if step != "")
    if mistake["type"] == "extra_forbidden":
        allowed = [*(also if len(place) == 1 else ()), *_table_at(model, place[:-1]).model_fields]
        return f"{dotted}: unknown key{_hint(str(place[-1]), allowed)}"
    if mistake["type"] == "missing":
        return f"{dotted}: a value is required"
    if mistake["type"] == "value_error":
        return f"{dotted}: {mistake['ctx']['error']}"
    wanted = (
        mistake["msg"]
        .replace("Input should", "must")
        .replace("a valid integer", "an integer")
        .replace("valid ", "")
    )
    wanted = wanted.replace("tuple", "list").replace("dictionary", "table").partition(" or instance of")[0]
    return f"{dotted}: {wanted}, not {mistake['input']!r}{_unit_hint(mistake)}"


def _unit_hint(mistake: Any) -> str:
    """A number far out of range is most often in another unit."""
    names = [step for step in mistake["loc"] if isinstance(step, str) and "_per_" not in step]
    unit = _UNITS.get(names[-1].rpartition("_")[2]) if names else None
    return f". It is in {unit}" if unit and mistake["type"].startswith(("less_than", "greater_than")) else ""


def _table_at(model: type[BaseModel], place: Iterable[object]) -> type[BaseModel]:
    for step in place:
        if field := model.model_fields.get(str(step)):
            model = next(_models_in(field.annotation), model)
    return model


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
