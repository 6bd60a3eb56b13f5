import csv
import gzip
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import msgspec
import polars as pl
import pytest
from click.testing import CliRunner

from trackmatch.cli import main
from trackmatch.cli.inputs import load_routes
from trackmatch.cli.outputs import check_paths
from trackmatch.demo.town import town_routes
from trackmatch.demo.traffic import Traffic
from trackmatch.errors import UserError
from trackmatch.formats.common.options import Reading
from trackmatch.formats.output.tabular import as_text
from trackmatch.pipeline import Pipeline
from trackmatch.queries import Query, encode_query
from trackmatch.schemas import schema_files
from trackmatch.settings import Settings

SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"
ROUTES = [Query(route.id, route.coordinates, {"name": "=1+1", "fare": -2}) for route in town_routes()]


@pytest.fixture(scope="module")
def batches():
    traffic = Traffic(ROUTES, 4)
    traffic.ids = ["007", "bus-2", "@Zoë", "8062"]
    return [traffic.advance(10) for _ in range(90)]


@pytest.fixture(scope="module")
def expected(batches):
    pipeline = Pipeline(Settings())
    for route in ROUTES:
        pipeline.register(route)
    reports = [*map(pipeline.push, batches), pipeline.matcher.end()]
    return [json.loads(msgspec.json.encode(message)) for report in reports for message in report]


@pytest.fixture
def fixes(batches):
    columns = ({"id": b.ids, "time": b.time, "lat": b.first, "lon": b.second, "end": b.end} for b in batches)
    return pl.concat(map(pl.DataFrame, columns))


@pytest.fixture
def match(save, fixes):
    def run(*flags, routes=ROUTES, points=fixes):
        features = [json.loads(encode_query(route)) | {"id": route.id} for route in routes]
        queries = save(json.dumps({"type": "FeatureCollection", "features": features}), "routes.geojson")
        arguments = ["match", "--queries", queries, "--points", "-", *flags]
        return CliRunner().invoke(main, list(map(str, arguments)), gzip.compress(points.write_csv().encode()))

    return run


def messages(text):
    return [json.loads(line) for line in text.splitlines()]


def test_only_the_last_ending_picks_the_form(match, tmp_path):
    assert match("-o", output := tmp_path / "points.csv.json").exit_code == 0
    assert output.read_text() == match().stdout


def test_it_prints_the_pipelines_messages_and_ends_every_trip(match, expected, fixes):
    result = match(points=pl.concat([fixes, fixes.head(2)]))
    assert messages(result.stdout) == expected
    assert {message["type"] for message in expected} == {"live", "verdict", "completed", "trip"}
    assert expected[-1]["reason"] == "silence"
    assert "2 duplicate" in result.stderr


def test_emit_picks_types(match, expected):
    assert messages(match("--emit", "trip").stdout) == [message for message in expected if message["type"] == "trip"]


def test_a_route_that_is_too_short_is_reported_and_skipped(match, expected):
    stub = Query("stub", ROUTES[0].coordinates[[0, 0]])
    result = match(routes=[stub, *ROUTES])
    assert messages(result.stdout) == expected
    assert "Skipped 1 of 11 routes" in result.stderr
    assert "'stub' is shorter than one step" in result.stderr
    assert "none of the routes" in match(routes=[stub]).stderr


def test_swapped_coordinates_are_pointed_out(match, fixes):
    assert "swapped" in match(points=fixes.rename({"lat": "lon", "lon": "lat"})).stderr
    assert "swapped" not in match().stderr


def test_a_past_trip_used_as_a_route_loses_its_wild_fixes(save):
    rows = (f"a,{1700000000 + 10 * n},{48 if n == 9 else 47 + n / 1000},8" for n in range(20))
    path = save("id,time,lat,lon\n" + "\n".join(rows))
    (cleaned,), (given,) = (load_routes(path, Reading(), Settings(), clean=clean) for clean in (True, False))
    assert (cleaned.coordinates[:, 1].max(), given.coordinates[:, 1].max()) == (47.019, 48)


def test_planar_space(save):
    routes = save("id,x,y\nr,0,0\nr,1000,0", "routes")
    points = save("id,time,x,y\n" + "".join(f"a,{n * 10},{n * 100},30\n" for n in range(9)))
    flags = ["--queries", str(routes), "--points", str(points), "--space", "planar", "--format", "geojson"]
    first = json.loads(CliRunner().invoke(main, ["match", *flags, "--emit", "live"]).stdout)["features"][0]
    assert (first["geometry"]["coordinates"], first["properties"]["matches"][0]["distance_m"]) == ([200, 30], 30)


def test_geojson_output(match, expected, tmp_path):
    match("-o", path := tmp_path / "out.geojson.gz")
    features = json.loads(gzip.decompress(path.read_bytes()))["features"]
    assert [feature["properties"] for feature in features] == expected
    for feature, message in zip(features, expected, strict=True):
        point = {"type": "Point", "coordinates": [message["lon"], message["lat"]]} if "lat" in message else None
        assert feature["geometry"] == point


def test_parquet_output(match, expected, tmp_path):
    match("-o", path := tmp_path / "out.parquet")
    table = pl.read_parquet(path).filter(pl.col("rank").is_not_null(), type="live")
    live = (message for message in expected if message["type"] == "live")
    assert table.select("id", "time", "query", "distance_m", "query.name", "query.fare").rows() == [
        (m["id"], m["time"], found["query"], found["distance_m"], "=1+1", -2) for m in live for found in m["matches"]
    ]


def test_csv_output_has_a_row_for_each_match(match, expected):
    data = match("--format", "csv").stdout_bytes
    assert data.startswith(b"\xef\xbb\xbf")
    rows = list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"))))
    rows = [row for row in rows if row["rank"] or not row["progress.progress_m"]]  # those of progress alone
    wanted = [message | found for message in expected for found in message.get("matches") or [{}]]
    wanted = [fields for fields in wanted if fields.get("matches") or not fields.get("progress")]
    assert {row["id"] for row in rows} == {"'007", "bus-2", "'@Zoë", "8062"}
    for row, fields in zip(rows, wanted, strict=True):
        for name, value in fields.items():
            if isinstance(value, float):
                assert float(row[name]) == value
            elif name not in ("matches", "progress", "detour"):
                assert row[name].removeprefix("'") == ("|".join(value) if isinstance(value, list) else value)
        assert (row["query.name"], row["query.fare"]) == (("'=1+1", "-2") if "query" in fields else ("", ""))


def test_text_that_a_spreadsheet_would_change_is_guarded():
    changed = [
        "=A1",
        "+1",
        "-x",
        "@a",
        " =1",
        "'a",
        "007",
        "1E5",
        "3-4",
        "1.10",
        "12:30",
        "MAR1",
        "TRUE",
        "1" * 16,
        "5%",
    ]
    kept = ["bus-17", "801-north", "8062", "0", "D96:51", "E5", "Zürich", "5A", "1-market", ""]
    assert list(map(as_text, changed + kept)) == ["'" + text for text in changed] + kept
    assert as_text("a;=1") == "a;'=1"


def test_csv_cells_keep_awkward_text(match, fixes):
    name = 'a],[b "c",\nd'
    result = match("--format", "csv", routes=[Query(name, ROUTES[0].coordinates)])
    header, *rows = csv.reader(io.StringIO(result.stdout))
    assert {row[header.index("query")] for row in rows} == {name, ""}
    assert {len(row) for row in rows} == {len(header)}


def test_a_terminal_gets_words(match, save, fixes, tmp_path):
    match()
    flags = ["--queries", tmp_path / "routes.geojson", "--points", save(fixes.write_csv())]
    screen, terminal = os.openpty()
    subprocess.run([sys.executable, "-m", "trackmatch", "match", *flags, "--emit", "trip"], stdout=terminal, check=True)
    shown = os.read(screen, 10_000).decode()
    os.close(screen)
    os.close(terminal)
    assert "bus-2 ended a trip of" in shown


def test_map(match, expected, tmp_path):
    result = match("--map", page := tmp_path / "out.html")
    assert messages(result.stdout) == expected
    assert '"bus-2"' in page.read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--queries", "-"], "only one of"),
        (["--queries", "missing.csv"], "cannot open missing.csv"),
        (["-o", "routes.geojson"], "would be overwritten"),
        (["-o", "out.xlsx"], "cannot write .xlsx"),
        (["-o", "out.csv.zip"], "cannot write .zip"),
        (["--map", "missing/out.html"], "create its folder"),
        (["--column", "speed=v"], "ROLE=NAME"),
        (["--timezone", "Mars"], "Europe/Berlin"),
        (["--encoding", "runes"], "windows-1252"),
        (["--route-id", "nope"], "no property 'nope'"),
        (["--route-crs", "EPSG:1"], "not a known coordinate system"),
    ],
)
def test_mistakes(match, monkeypatch, tmp_path, flags, message):
    monkeypatch.chdir(tmp_path)
    result = match(*flags)
    assert (result.exit_code > 0, result.stdout) == (True, "")
    assert message in result.stderr


def test_standard_input_and_devices_are_no_files_to_overwrite():
    check_paths([Path("-")], [])
    check_paths([Path("-"), Path(os.devnull)], [Path(os.devnull), Path(os.devnull)])
    with pytest.raises(UserError, match="only one"):
        check_paths([Path("-"), Path("routes.csv"), Path("-")], [])


def test_help_loads_no_heavy_library():
    code = "import sys, trackmatch.cli.match; print(sorted({'numba', 'numpy', 'polars', 'lxml'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_the_published_schemas_are_current():
    published = {path.name: path.read_text("utf-8") for path in SCHEMAS.iterdir()}
    assert published == schema_files(), "run: python -m trackmatch.schemas docs/schemas"


def test_real_messages_fit_the_schemas_and_broken_ones_do_not(match, fixes):
    real = {
        "matches": (messages(match().stdout), "time"),
        "queries": ([json.loads(encode_query(route)) for route in ROUTES], "geometry"),
        "points": (
            [*fixes.head(5).to_dicts(), {"time": "2024-03-14T15:04:05Z", "lat": 1, "lon": 2, "speed": 3}],
            "lat",
        ),
    }
    for topic, (values, needed) in real.items():
        schema = json.loads((SCHEMAS / f"{topic}.schema.json").read_text("utf-8"))
        jsonschema.Draft202012Validator.check_schema(schema)
        validator = jsonschema.Draft202012Validator(schema)
        for value in values:
            validator.validate(value)
        assert not validator.is_valid({name: value for name, value in values[0].items() if name != needed})
