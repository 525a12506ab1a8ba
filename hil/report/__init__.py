"""Results as one self-contained web page."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2

from hil.report import pictures
from hil.result import Result


def write_report(results: Sequence[Result], path: Path) -> None:
    path.write_text(_templates().get_template("page.html").render(results=results), encoding="utf-8")


def render_section(result: Result) -> str:
    """One result as a fragment of a page, for notebooks."""
    return _templates().get_template("fragment.html").render(results=[result])


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hil.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.globals["pictures"] = pictures
    environment.filters["number"] = lambda value: value if isinstance(value, str) else _number(value)
    environment.filters["kind"] = lambda exhibit: type(exhibit).__name__
    return environment


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
