"""The unit of a column or an array, taken only from where its name writes one."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import TypeVar

Meaning = TypeVar("Meaning")

_NUMBER = r"(?<![\w.])\d+(?:\.\d+)?"
_ITS_UNIT = r"(?:pi\b)?(?: ?[a-z°λ]+)?"
_TO = r" ?(?:to|and|through|\.\.+|[-–—−,;:=~→/ ]) ?[-+−]? ?"
_LIMIT = r"(?:\b(?:mod|modulo|wrap\w*|to|at|for|over|within|max|stroke|range)(?: of)?|[<>≤≥±]=?|\+/?-)"
_NO_UNITS = [
    # Intervals. A bare "pi" is tried last as the start of one, for the sake of "(pi; 0-2)".
    rf"(?:{_NUMBER}(?:pi|°)?|(?<!\w)[-−]2?pi){_TO}(?:[\d.]+|(?=pi\b)){_ITS_UNIT}",
    rf"\b2?pi{_TO}(?:0|2?pi)\b{_ITS_UNIT}",
    # π as a value: "mod 2pi", "±pi", "2pi wrapped", "2pi = 360".
    rf"{_LIMIT}(?: ?|[ (\[,;:=]*2)pi\b{_ITS_UNIT}",
    r"\b2pi(?=[ -](?!rad|unit)[a-z])|\b2?pi(?= ?[=<≤]| wrap)",
    # Conditions: "λ = 633 nm", "25 deg".
    r"\b(?:at|for|vs) (?:λ|lambda)|(?:λ|lambda) ?[=:]? ?(?=\d)",
    rf"(?!2pi\b){_NUMBER}{_ITS_UNIT}",
]
_SCALED = r"(?:\bx|[×*^]) ?[-−]?(?!2pi)\d|\de[-+]?\d|\b(?:kilo|milli|micro|nano|pico)\b"


def unit_of(name: str, units: Mapping[str, Meaning]) -> Meaning | None:
    """What `units` holds for the unit in `name`. None if the name gives no unit, or two that disagree.

    Intervals, as in "[0, 2pi)", and numbers with their own units, as in "at 25 deg", are left out first.
    The keys are lower case without spaces, with "u" for µ and "pi" for π.
    """
    name = re.sub(r"(?<=[a-z]{3})(?=[A-Z][a-z])", " ", name)  # phaseRad, but not dBm
    name = unicodedata.normalize("NFKC", name).casefold().replace("μ", "u").replace("π", "pi")
    name = re.sub(r"\b(\d+) ?[*×·x]? ?pi", r"\1pi", re.sub(r"[\s_]+", " ", name))
    if re.search(_SCALED, name):  # "W x 1e-3" is not W
        return None
    for pattern in _NO_UNITS:
        name = re.sub(pattern, ";", name)
    if re.search(r"/[ (]*2?pi\b", name):  # radians over π are no longer radians
        name = re.sub(r"\brad(?:ian)?s?\b", "", name)
    found = {units[spelling] for spelling in _spellings(name, units)}
    return found.pop() if len(found) == 1 else None


def _spellings(name: str, units: Mapping[str, Meaning]) -> Iterator[str]:
    """Two words come before one, so that "pi rad" is not "rad"."""
    words = re.findall(r"[()\[\]{},;/]|[^()\[\]{},;/ .*×·=-]+", name)
    while words:
        length = 2 if "".join(words[:2]) in units else 1
        spelling, words = "".join(words[:length]), words[length:]
        if spelling in units and words[:1] not in (["/"], ["per"]):  # "W/cm2" is not W
            yield spelling
