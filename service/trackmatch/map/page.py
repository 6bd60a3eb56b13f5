"""The page as one document. Its policy lets it reach nothing but its own server and the user's tile server."""

import re
import secrets
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import NamedTuple

import msgspec

from trackmatch.errors import UserError
from trackmatch.map.scene import Scene

_SCRIPTS = ("panel.js", "marks.js", "canvas.js", "main.js")
_TILE_URL = re.compile(r"(https?://[A-Za-z0-9.-]+(?::\d+)?)/(?=.*\{z\})(?=.*\{x\})(?=.*\{-?y\}).*")


class Tiles(NamedTuple):
    """A background of raster tiles, and the credit that their provider asks for."""

    url: str
    credit: str = ""

    @property
    def origin(self) -> str:
        if not (found := _TILE_URL.fullmatch(self.url)):
            raise UserError("--tiles needs an address like https://tiles.example.org/{z}/{x}/{y}.png")
        return found[1]


def render_page(scene: Scene, tiles: Tiles | None = None) -> bytes:
    """A live scene's page asks its server for the data. Any other holds it all."""
    if tiles and not scene.settings.curved:
        raise UserError("tiles need latitudes and longitudes: leave --tiles out in planar space")
    given = {"curved": scene.settings.curved, "tiles": tiles and tiles._asdict(), "stored": None}
    if not scene.live:
        overview = scene.overview()
        details = [scene.detail(name) for name, *_ in overview["objects"]]
        given["stored"] = {"routes": scene.routes(), "overview": overview, "details": details}
    static = files(__package__) / "static"
    page = Template((static / "page.html").read_text("utf-8")).substitute(
        nonce=secrets.token_urlsafe(),
        tile_origin=tiles.origin if tiles else "",
        style=(static / "page.css").read_text("utf-8"),
        # With "<" escaped, no id or property can close the element that holds it.
        given=msgspec.json.encode(given).decode().replace("<", "\\u003c"),
        library=(files("pydeck") / "nbextension/static/index.js").read_text("utf-8"),
        script="\n".join((static / name).read_text("utf-8") for name in _SCRIPTS),
    )
    return page.encode()


def write_page(scene: Scene, path: Path) -> None:
    path.write_bytes(render_page(scene))
