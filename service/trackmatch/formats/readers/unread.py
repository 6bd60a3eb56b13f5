"""Formats that people have and that are not read, so that the message can name them."""

import re
from collections.abc import Iterable

from trackmatch.formats.common.options import FormatError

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
}
_BY_CONTENT = {
    "a Google Takeout location history": rb'"(latitudeE7|timelineObjects)"\s*:',
    "a Google Timeline export": rb'"(semanticSegments|rawSignals|timelinePath)"\s*:|"(placeLocation|start)"\W+geo:',
    "TopoJSON": rb'"type"\s*:\s*"Topology"',
    "Esri JSON": rb'"geometryType"\s*:\s*"esriGeometryPolyline"',
    "OpenStreetMap data": rb"<osm[\s>]|\A.{6}OSMHeader",
    "GML": rb"<(wfs|gml|ogr):FeatureCollection",
    "a log of encoded AIS messages": rb"\A[^\n]{0,80}![A-Z]{2}VD[MO],",
    "an IGC flight log": rb"\AA[^\n]*\nHFDTE",
    "a tar archive": rb"\A.{257}ustar[\0 ][0 ]",
}
_BY_MEMBER = {"a spreadsheet": ("workbook.xml", "content.xml"), "an Esri File Geodatabase": (".gdbtable",)}


def refuse_unread(start: bytes) -> None:
    """Raises FormatError if a file that starts like this is of a format that is known and not read."""
    names = [name for name, magic in _BY_START.items() if start.startswith(magic)]
    for name in names or (name for name, pattern in _BY_CONTENT.items() if re.search(pattern, start, re.DOTALL)):
        raise FormatError(f"it is {name}, a format that is not read: {_ADVICE}")


def refuse_unread_archive(members: Iterable[str]) -> None:
    for member in members:
        for name in (name for name, endings in _BY_MEMBER.items() if member.endswith(endings)):
            advice = "save it as CSV" if name == "a spreadsheet" else "export it as a GeoPackage"
            raise FormatError(f"it is {name}, a format that is not read: {advice}")


def refuse_binary(start: bytes, text: str, encoding_flag: str) -> None:
    """`text` is the decoded `start`. UTF-16 without a byte-order mark shows as a NUL in every other byte."""
    if len(re.findall("[\0-\x08\x0e-\x19]", text[:1000])) <= min(10, len(text) // 20):
        return
    for name, half in ("utf-16le", start[1:1000:2]), ("utf-16be", start[:1000:2]):
        if half.count(0) > 0.9 * len(half) and start[:1000].count(0) < 1.1 * len(half):
            raise FormatError(f"it seems to be UTF-16 text without a byte-order mark: use {encoding_flag} {name}")
    raise FormatError(f"it is in a binary format that is not read: {_ADVICE}")
