from unittest.mock import Mock

import pytest

from trackmatch.errors import UserError
from trackmatch.settings import Settings
from trackmatch.worker.startup import register_routes_file


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("id,x,y\na,500000,5000000\na,500100,5000000", "--route-crs"),
        ("id,time,lat,lon\na,day 1 noon,47,8\na,day 2 noon,47.1,8", "--route-time-format"),
    ],
)
def test_a_routes_file_that_needs_a_flag_names_the_command_that_has_it(tmp_path, text, flag):
    (routes := tmp_path / "routes.csv").write_text(text)
    with pytest.raises(UserError, match=f"{flag}.*trackmatch queries add"):
        register_routes_file(Mock(settings=Settings()), routes)
