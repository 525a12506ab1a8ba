import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data that the project does not ship."""
    if "HIL_DATA" not in os.environ:
        pytest.skip("HIL_DATA does not name the folder of public data")
    return Path(os.environ["HIL_DATA"])


def pytest_collection_modifyitems(config, items):
    """The full-size checks take minutes each, so they run only when `-m` names them."""
    items.sort(key=lambda item: item.path.parent.name != "scenarios")  # on `wire` they wait longest
    if "slow" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]
