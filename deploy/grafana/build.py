"""Writes the dashboards that Grafana loads. After changing a panel, run `make dashboards`.

They use the classic schema, which every current Grafana loads from a file; the SDK would prefer its newer one.
"""

from collections.abc import Iterator
from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, DatasourceVariable, Row
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import DashboardCursorSync, DashboardLinkType

from deploy.grafana import arrivals, matching, operations
from deploy.grafana.panels import Panel

FOLDER = Path(__file__).with_name("dashboards")
_TAGS = ["trackmatch"]


def dashboards() -> Iterator[tuple[Path, str]]:
    """Each file, and the JSON that it should hold."""
    for name, rows in {"operations": operations.ROWS, "matching": matching.ROWS, "arrivals": arrivals.ROWS}.items():
        yield FOLDER / f"{name}.json", JSONEncoder(indent=1).encode(_dashboard(name, rows).build()) + "\n"


def _link_to_the_others() -> DashboardLink:
    link = DashboardLink("Dashboards").type(DashboardLinkType.DASHBOARDS).tags(_TAGS).keep_time(True)
    link.build().placement = None  # type: ignore[assignment]  # the SDK's default hides the link in a menu
    return link


def _dashboard(name: str, rows: dict[str, list[Panel]]) -> Dashboard:
    board = Dashboard(f"trackmatch {name}").uid(f"trackmatch-{name}").tags(_TAGS)
    board.time("now-30m", "now").refresh("10s").tooltip(DashboardCursorSync.CROSSHAIR)
    board.with_variable(DatasourceVariable("datasource").label("Data source").type("prometheus"))
    board.link(_link_to_the_others())
    for row_number, (title, panels) in enumerate(rows.items(), 1):
        board.with_row(Row(title).id(100 * row_number))
        for panel_number, panel in enumerate(panels, 100 * row_number + 1):
            board.with_panel(panel.id(panel_number))
    return board


if __name__ == "__main__":
    for path, text in dashboards():
        path.write_text(text, "utf-8")
