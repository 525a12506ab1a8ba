"""pytest's options for a bench, in a form that cannot clash with a project's own.

Only names that start with "hil" are registered. A short name, such as `--bench`, stands for its long one
wherever no conftest or plugin has taken it. To register it would break a conftest that loads during
collection and has an option of that name.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

_LONG_NAMES = {
    "--bench": "--hil-bench",
    "--bench-seed": "--hil-bench-seed",
    "--allow-emission": "--hil-allow-emission",
}
_PARSER = pytest.StashKey[pytest.Parser]()
_AS_TYPED = pytest.StashKey[list[str]]()
_LENT = pytest.StashKey[set[str]]()
_OWNS_INI_KEY = pytest.StashKey[bool]()


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("optics-hil", "optics-hil (leave out `hil-`, unless the project has that option)")
    group.addoption("--hil-bench", metavar="PRESET_OR_FILE", help="Or --bench. The bench that tests run on.")
    group.addoption(
        "--hil-bench-seed",
        type=int,
        default=0,
        metavar="N",
        help="Or --bench-seed. Seeds the emulators and every random pattern.",
    )
    group.addoption(
        "--hil-allow-emission", action="store_true", help="Or --allow-emission. Let a real laser emit."
    )
    parser.addini("hil_bench", "The bench for tests that name none.")


@contextmanager
def taking_short_names(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> Iterator[None]:
    """The conftests load inside the block. Afterwards, the short names that they left free are ours."""
    _drop_values_from_test_paths(config.known_args_namespace.file_or_dir, args)
    yield
    config.stash[_PARSER], config.stash[_AS_TYPED] = parser, list(args)
    unclaimed = _unclaimed(parser, args)
    for index, argument in enumerate(args):
        name, equals, value = argument.partition("=")
        if name in _LONG_NAMES and argument in unclaimed:
            args[index] = _LONG_NAMES[name] + equals + value
    try:
        config.getini("bench")
    except ValueError:
        parser.addini("bench", "Short for hil_bench.")
        config.stash[_OWNS_INI_KEY] = True


def _drop_values_from_test_paths(paths: list[str], args: list[str]) -> None:
    """pytest takes an unknown option's value for a test's path, and would look for conftests only there."""
    for before, argument in zip(["", *args], args, strict=False):
        is_ours = before in ("--bench", "--bench-seed") or argument.startswith("--bench=")
        if is_ours and argument in paths and ".py" not in argument and not Path(argument).is_dir():
            paths.remove(argument)


def _unclaimed(parser: pytest.Parser, args: list[str]) -> list[str]:
    known, unknown = parser.parse_known_and_unknown_args(args)
    return [*unknown, *known.file_or_dir]  # an unknown option with a space in it passes for a path


def lend_short_names(config: pytest.Config) -> None:
    """Let `config.getoption` answer to each free short name, as "--bench-seed" and as "bench_seed"."""
    config.stash[_LENT] = set()
    for short, long in _LONG_NAMES.items():
        # A name that no option has is looked up as it is written.
        for name in (short, short.removeprefix("--").replace("-", "_")):
            if not hasattr(config.option, name):
                setattr(config.option, name, config.getoption(long))
                config.stash[_LENT].add(name)


def return_short_names(config: pytest.Config) -> None:
    """A conftest that loads during collection may take a lent name, and must then see its own default."""
    if _LENT in config.stash and _PARSER in config.stash:
        with suppress(pytest.UsageError):  # some option is required
            defaults = vars(config.stash[_PARSER].parse_known_args([]))
            for name in config.stash[_LENT] & defaults.keys():
                setattr(config.option, name, defaults[name])


def default_bench(config: pytest.Config) -> str:
    short = config.getini("bench") if config.stash.get(_OWNS_INI_KEY, False) else ""
    return config.getini("hil_bench") or short or "fibre-small"


def allows_emission(config: pytest.Config) -> bool:
    """The short name is checked again, because a conftest in a subfolder may have taken it since."""
    typed = config.stash.get(_AS_TYPED, [])
    if "--allow-emission" in typed and "--hil-allow-emission" not in typed:
        return "--allow-emission" in _unclaimed(config.stash[_PARSER], typed)
    return config.getoption("hil_allow_emission")
