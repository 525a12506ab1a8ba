"""What a scenario hands back: numbers, and pictures for the report to draw."""

from dataclasses import dataclass, field

from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Images:
    """Labelled images side by side. A complex image is drawn with its phase as hue."""

    title: str
    images: list[tuple[str, NDArray]]
    columns: int = 4
    colour_map: str = "inferno"
    annotate: bool = False
    """Print each cell's value, as a confusion matrix needs."""


@dataclass(frozen=True)
class Curves:
    """Named lines over one x axis."""

    title: str
    x: ArrayLike
    lines: dict[str, ArrayLike]
    x_label: str
    y_label: str
    log_y: bool = False
    points: bool = False
    """Draw marks in place of lines."""


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str | float]]


Exhibit = Images | Curves | Table


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, float]
    exhibits: list[Exhibit] = field(default_factory=list)
    arrays: dict[str, NDArray] = field(default_factory=dict)
    """Data worth keeping, saved beside the report."""
    notes: list[str] = field(default_factory=list)
    """Sentences that a reader of the metrics needs, such as where the test images came from."""
    files: dict[str, str | bytes] = field(default_factory=dict)
    """Files to save beside the report, by name."""
