import pytest
from click.testing import CliRunner

from trackmatch.cli import main


@pytest.mark.parametrize("words", ["publish points.csv --speed nan", "demo --speed inf", "ingest --every nan"])
def test_a_number_that_is_not_finite_is_refused(words):
    result = CliRunner().invoke(main, words.split())
    assert (result.exit_code, "is not a finite number" in result.output) == (2, True)
