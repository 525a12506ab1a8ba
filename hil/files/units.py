"""The unit of a column or an array, taken only from where its name writes one."""

import re
import unicodedata
from collections.abc import Mapping
from typing import TypeVar

Meaning = TypeVar("Meaning")

_BRACKETS = r"[(\[{]([^)\]}]*)[)\]}]"
_CONDITIONS = r"\b(?:at|for|mod|modulo|vs|stroke)\b|[@,;]|\d+ ?nm\b"  # as in "Phase at 25 deg"
_FILLER = r"\b(?:in|units?|multiples|of|x)\b|[\s*×·()]"


def unit_of(name: str, units: Mapping[str, Meaning]) -> Meaning | None:
    """What `units` holds for the unit in `name`. None if the name gives no unit, or two that disagree.

    A unit fills a place of its own: brackets, as in "Phase (rad; 0-2pi)", the divisor in "phase / pi", or the
    last words, as in "power_mW". The keys are lower case without spaces, with "u" for µ and "pi" for π.
    """

    def meanings(places: list[str]) -> list[Meaning]:
        spellings = [re.sub(_FILLER, "", place) for place in places]
        return [units[spelling] for spelling in spellings if spelling in units]

    name = unicodedata.normalize("NFKC", name).casefold()
    name = name.replace("μ", "u").replace("π", "pi").replace("_", " ")
    outside = re.split(_CONDITIONS, re.sub(_BRACKETS, " ", name))[0]
    bracketed = [part for inside in re.findall(_BRACKETS, name) for part in re.split("[;,]", inside)]
    if found := set(meanings(bracketed + outside.split("/", 1)[1:])):
        return found.pop() if len(found) == 1 else None
    # The longest ending comes first, so that "2 pi" is not "pi". A word after a number is that number's unit.
    words = outside.split()
    endings = [
        " ".join(words[start:])
        for start in range(len(words))
        if not (start and re.fullmatch(r"[-+\d.]+", words[start - 1]))
    ]
    return next(iter(meanings(endings + re.findall(r"\bin\b(.*)", name))), None)
