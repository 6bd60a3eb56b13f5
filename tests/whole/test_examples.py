import doctest
from importlib import import_module
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    "module",
    ["geometry.similarity", *(f"search.whole.{name}" for name in ("preparation", "warping", "bounds", "collection"))],
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(import_module(f"stream_core.{module}"))
    assert attempted and not failed


def test_the_manuals_examples():
    page = (Path(__file__).parents[2] / "docs" / "whole-trips.md").read_text("utf-8").replace("```", "\n")
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(page, {}, "manual", None, 0))
    assert attempted and not failed
