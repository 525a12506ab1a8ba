"""What every learned score must do, whatever its headline limit is: beat its trivial baseline."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hil_models.learning.baselines import Baseline

MAX_P_VALUE = 0.001


def against_baselines(baselines: Mapping[str, "Baseline"]) -> tuple[dict[str, float], list[str]]:
    """The baseline's metrics, and a sentence for each learned score. The headline's comes first."""
    metrics, notes = {"unbeaten_baselines": 0.0}, []
    for score, baseline in baselines.items():
        metrics.setdefault("baseline", baseline.score)
        metrics.setdefault("baseline_p_value", baseline.p_value)
        rival = f"{baseline.name}, which scores {baseline.score:.3f}"
        if baseline.p_value <= MAX_P_VALUE:
            notes.append(f"{score} beats {rival}.")
        else:
            metrics["unbeaten_baselines"] += 1
            notes.append(f"{score} is no better than {rival}, or the test images are too few to show it.")
    return metrics, notes
