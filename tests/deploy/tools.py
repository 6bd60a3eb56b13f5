"""What these tests need from the machine: programs that it may lack."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def missing(what):
    if os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(f"CI must have {what}", pytrace=False)
    pytest.skip(f"needs {what}")


def tool(*names):
    """The path of the first of these programs that is on PATH."""
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} on PATH")
