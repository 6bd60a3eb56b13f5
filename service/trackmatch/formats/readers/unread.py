"""Formats that people have and that are not read, so that the message can name them."""

from collections.abc import Iterable
from typing import IO

from trackmatch.formats.common import files
from trackmatch.formats.common.options import FormatError, Reading

_ADVICE = "convert it to CSV, GeoJSON or GPX"
_BY_START = {
    "an Excel workbook": (b"\xd0\xcf\x11\xe0",),
    "an SQLite database": (b"SQLite format 3\0",),
    "an Arrow or Feather file": (b"ARROW1", b"FEA1"),
    "an Avro file": (b"Obj\x01",),
    "an HDF5 or NetCDF file": (b"\x89HDF", b"CDF\x01", b"CDF\x02"),
    "a 7z or RAR archive": (b"7z\xbc\xaf", b"Rar!\x1a"),
    "a PDF document": (b"%PDF-",),
    "an image": (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*"),
    "a Python pickle": (b"\x80\x04\x95", b"\x80\x05\x95"),
    "a Garmin MapSource file": (b"MsRc",),
    "a MapInfo table": (b"!table",),
}
# As `files.signature` gives them: in lower case and without white space.
_BY_CONTENT = {
    "a Google Takeout location history": (b'"latitudee7":', b'"timelineobjects":'),
    "a Google Timeline export": (b'"semanticsegments":', b'"rawsignals":', b'"timelinepath":', b'"start":"geo:'),
    "a Google Timeline export of visits": (b'"placelocation":"geo:',),
    "TopoJSON": (b'"type":"topology"',),
    "Esri JSON": (b'"geometrytype":"esrigeometrypolyline"',),
    "OpenStreetMap data": (b"<osm>", b"<osmversion", b"<osmgenerator", b"osmheader\x18", b'"osm3s":'),
    "GML": (b"<wfs:featurecollection", b"<gml:featurecollection", b"<ogr:featurecollection"),
    "an IGC flight log": (b"hfdtedate:", b"hfdte0", b"hfdte1", b"hfdte2", b"hfdte3"),
    "a MapInfo MIF file": (b"coordsysearth", b"coordsysnonearth"),
    "a DXF drawing": (b"0section2header", b"0section2entities"),
    "a tar archive": (b"\0ustar\0",),
}
_BY_MEMBER = {
    "a spreadsheet": ("workbook.xml", "content.xml"),
    "an Esri File Geodatabase": (".gdbtable",),
    "a Google Takeout archive": ("archive_browser.html",),
}
_CONTROLS = "".join(map(chr, [*range(9), *range(14, 26)]))


def _refuse(names: Iterable[str]) -> None:
    for name in names:
        advice = "save it as CSV" if name in ("a spreadsheet", "an Excel workbook") else _ADVICE
        raise FormatError(f"it is {name}, a format that is not read: {advice}")


def refuse_unread(file: IO[bytes]) -> None:
    """Raises FormatError if the file is of a format that is known and not read."""
    start, signature = files.head(file, 100), files.signature(file)[:2000]
    _refuse(name for name, magic in _BY_START.items() if start.startswith(magic))
    _refuse(name for name, marks in _BY_CONTENT.items() if any(mark in signature for mark in marks))
    if start.partition(b"\n")[0].partition(b"!")[2][2:6] in (b"VDM,", b"VDO,"):
        _refuse(["a log of encoded AIS messages"])


def refuse_unread_archive(members: Iterable[str]) -> None:
    _refuse(name for member in members for name, endings in _BY_MEMBER.items() if member.endswith(endings))


def refuse_binary(file: IO[bytes], reading: Reading) -> None:
    """UTF-16 without a byte-order mark shows as a NUL in every other byte."""
    start, text = files.head(file, 1000), files.opening(file, reading)[:1000]
    if sum(map(text.count, _CONTROLS)) <= min(10, len(text) // 20):
        return
    for name, half in ("utf-16le", start[1::2]), ("utf-16be", start[::2]):
        if half.count(0) > 0.9 * len(half) and start.count(0) < 1.1 * len(half):
            flag = reading.flag("encoding")
            raise FormatError(f"it seems to be UTF-16 text without a byte-order mark: use {flag} {name}")
    raise FormatError(f"it is in a binary format that is not read: {_ADVICE}")
