"""The cases in known_faults.txt expect what is right, and fail for now. Mend one, and delete its line."""

import os
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def pytest_collection_modifyitems(items):
    known = set((HERE / "known_faults.txt").read_text().splitlines())
    is_strict = "SCENARIO_SEEDS" not in os.environ  # other seeds may miss a fault
    for item in items:
        if item.path.parent == HERE and item.name in known:
            faults = AssertionError, pytest.fail.Exception
            item.add_marker(pytest.mark.xfail(reason="a known fault", raises=faults, strict=is_strict))
