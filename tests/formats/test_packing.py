import bz2
import gzip
import io
import lzma

import pytest
from xopen import xopen

from tests.formats.samples import zipped
from trackmatch.errors import UserError
from trackmatch.formats.common import files

TEXT, FIXES = b"id,time,lat,lon\na,1,2,3\n", [("a", 1, 2, 3)]


def zstd(data):
    with xopen(file := io.BytesIO(), "wb", format="zst", threads=0) as packed:
        packed.write(data)
    return file.getvalue()


def zip_with_readme(data):
    return zipped({"README.txt": "About", "export/points.csv": data})


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zstd, zip_with_readme]


@pytest.mark.parametrize("pack", [*PACKERS, bytes])
def test_content_decides_not_the_name(points, save, pack):
    assert points(save(pack(TEXT), "points.xml.bz2")) == FIXES


@pytest.mark.parametrize("pack", PACKERS)
def test_a_file_that_is_cut_short_is_refused(points, pack):
    with pytest.raises(UserError, match="cannot be unpacked"):
        points(pack(TEXT)[:-6])


@pytest.mark.parametrize("pack", [*PACKERS, lambda data: zipped({"a.gz": gzip.compress(data)})])
def test_a_bomb_is_refused(points, monkeypatch, pack):
    monkeypatch.setattr(files, "ALWAYS_ALLOWED", 1000)
    with pytest.raises(UserError, match="200 times its size"):
        points(pack(TEXT + b"\n" * 1_000_000))


def test_an_archive_of_other_things_is_explained(points):
    with pytest.raises(UserError, match=r"'a\.csv', 'b\.csv': give a single file"):
        points(zipped({"a.csv": TEXT, "b.csv": TEXT}))
    with pytest.raises(UserError, match="save it as CSV"):
        points(zipped({"xl/workbook.xml": "<workbook/>"}))
