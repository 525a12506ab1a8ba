"""How a refusal asks for a choice, in words that serve in Python, in a bench file and in `hil inspect`."""

from collections.abc import Iterable


def ask(argument: str, options: Iterable[object], setting: str | None) -> str:
    """`argument` is the reader's, and `setting` is the bench file's key for it, if there is one."""
    article = "an" if argument[0] in "aeiou" else "a"
    ways = f"`{setting}` in a bench file, or " if setting else ""
    listed = ", ".join(map(str, options))
    return f"choose {article} {argument} from {listed} ({ways}`--{argument}` in `hil inspect`)"
