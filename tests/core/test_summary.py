"""What `match` says about the fixes that it dropped."""

import numpy as np
import pytest

from tests.core.scenes import START, on_earth
from trackmatch.file_matching import FileMatching
from trackmatch.formats.common.options import Reading
from trackmatch.formats.points.read import read_fixes
from trackmatch.queries import Query
from trackmatch.settings import Settings

NUMBERS = np.arange(40)


def summary(folder, seconds, east, north=0 * NUMBERS):
    lat, lon, _ = on_earth(np.column_stack([east, north])).T
    rows = [f"bus,{START + time},{a},{b}\n" for time, a, b in zip(seconds, lat, lon, strict=True)]
    (file := folder / "points.csv").write_text("id,time,lat,lon\n" + "".join(rows))
    matching = FileMatching([Query("A", np.array([(11.0, 48.0), (11.1, 48.0)]))], Settings(), print)
    list(matching.run(read_fixes(file, Reading(), True, print)))
    return matching.summary()


@pytest.mark.parametrize(
    ("fixes", "setting"),
    [
        pytest.param((30 * NUMBERS, 3000 * NUMBERS), "--max-speed", id="too fast"),
        pytest.param((1000 * NUMBERS, 3000 * NUMBERS), "--trip-gap", id="too sparse"),
        pytest.param((7 * NUMBERS, 70 * NUMBERS, NUMBERS % 2 * 9000), "--column id=", id="two devices"),
    ],
)
def test_the_summary_names_the_object_and_the_setting_to_change(tmp_path, fixes, setting):
    _, _, advice = summary(tmp_path, *fixes)
    assert advice.startswith("Fixes of bus were dropped because")
    assert setting in advice


def test_the_dense_fixes_of_a_moving_vehicle_are_not_called_parked(tmp_path):
    assert summary(tmp_path, NUMBERS, 10 * NUMBERS) == ["Matched 40 fixes of 1 object against 1 route."]
