import pytest

from trackmatch.formats.common.options import Reading
from trackmatch.formats.points.read import read_fixes
from trackmatch.formats.routes.read import read_routes


class Notes(list):
    """What a reader said. Which column it took for what is kept apart, in `columns`."""

    columns = None

    def append(self, note):
        if ": took " in note:
            self.columns = note.partition(": took ")[2]
        else:
            super().append(note)


@pytest.fixture
def notes():
    return Notes()


@pytest.fixture
def save(tmp_path):
    def save(content, name="sample"):
        path = tmp_path / name
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
            return path
        return content

    return save


@pytest.fixture
def points(save, notes):
    """Reads text, bytes or a path, and gives (id, time, first, second) for each fix, or the named fields."""

    def read(content, fields=("ids", "time", "first", "second"), curved=True, **reading):
        fixes = read_fixes(save(content), Reading(**reading), curved, notes.append)
        return [row for batch in fixes.batches(3) for row in zip(*(getattr(batch, f) for f in fields), strict=True)]

    return read


@pytest.fixture
def queries(save, notes):
    def read(content, curved=True, **reading):
        found = read_routes(save(content), Reading(**reading, flag_prefix="--route-"), curved, notes.append)
        return {query.id: query for query in found}

    return read


@pytest.fixture
def routes(queries):
    """Gives each route's coordinates by its id."""
    return lambda *given, **reading: {n: query.coordinates.tolist() for n, query in queries(*given, **reading).items()}
