"""Every nominal figure has a truth: a numeric key may be repeated in the `emulator` table beside it."""

from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_origin

from pydantic import Field, create_model

from hil_devices.settings import Settings

Nominal = TypeVar("Nominal", bound=Settings)

_EXACT = ("shape", "bits")  # they size the arrays that cross a contract, so they cannot be slightly wrong


@cache
def with_figures(truth: type[Settings], nominal: type[Settings]) -> type[Settings]:
    """The table `truth`, with room for each numeric key of `nominal`, within that key's own bounds."""
    repeated: dict[str, Any] = {
        key: (Annotated[field.annotation, Field(), *field.metadata] | None, None)
        for key, field in nominal.model_fields.items()
        if _is_numeric(field.annotation) and key not in (*_EXACT, *truth.model_fields)
    }
    if not repeated:
        return truth
    table: Any = create_model(truth.__name__, __base__=truth, **repeated)
    # Pickle finds a class by its name, and no module holds this one.
    table.__reduce__ = lambda self: (_unfilled, (truth, nominal), self.__getstate__())
    return table


def _unfilled(truth: type[Settings], nominal: type[Settings]) -> Settings:
    return object.__new__(with_figures(truth, nominal))


def true_figures(nominal: Nominal, truth: Settings) -> Nominal:
    """`nominal`, with the figures that `truth` repeats in place of its own."""
    repeated = truth.model_fields_set & type(nominal).model_fields.keys()
    return nominal.model_copy(
        update={key: value for key, value in truth if key in repeated and value is not None}
    )


def _is_numeric(annotation: Any) -> bool:
    """Whether it is a number or a tuple of numbers, perhaps optional."""
    if get_origin(annotation) is Annotated:
        return _is_numeric(get_args(annotation)[0])
    if inner := [each for each in get_args(annotation) if each not in (type(None), ...)]:
        return all(map(_is_numeric, inner))
    return annotation in (int, float)
