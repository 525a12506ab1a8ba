"""Results as one self-contained web page. A `Result` displays itself through here, so none is imported."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from hil.results.outcome import Exhibit
from hil.results.report import pictures


def write_report(results: Sequence[Any], path: Path) -> None:
    title = f"{', '.join(result.scenario for result in results)} on {results[0].bench}"
    _write(path, title=title, results=results, exhibits=[])


def write_page(title: str, note: str, exhibits: Sequence[Exhibit], path: Path) -> None:
    """A page of exhibits with no verdict."""
    _write(path, title=title, results=[], note=note, exhibits=exhibits)


def _write(path: Path, **content: object) -> None:
    path.write_text(_templates().get_template("page.html").render(content), encoding="utf-8")


def render_section(result: object) -> str:
    """One result as a fragment of a page, for notebooks."""
    return _templates().get_template("fragment.html").render(results=[result])


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hil.results.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.globals["pictures"] = pictures
    environment.filters["number"] = lambda value: value if isinstance(value, str) else _number(value)
    environment.filters["kind"] = lambda exhibit: type(exhibit).__name__
    return environment


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"
