"""The README's session and the manual's examples, tables and links, against the product."""

import doctest
import json
import os
import re
import signal
import subprocess
import sys
from itertools import islice
from pathlib import Path

import msgspec
import pytest

from stream_core import Message
from stream_core.settings import PROFILES
from trackmatch.queries import decode_query
from trackmatch.settings import Settings

ROOT = Path(__file__).parents[1]
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def test_the_readme_session_prints_what_the_readme_shows(kafka, tmp_path):
    expected = [json.loads(line) for line in blocks("README.md", "json")[0].splitlines()]
    options = {
        "cwd": tmp_path,
        "env": kafka.environment() | {"PATH": PATH, "TRACKMATCH_METRICS_PORT": "0"},
        "text": True,
    }
    command = ["timeout", "300", "bash", "-ec", blocks("README.md", "sh")[1]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True, **options) as session:
        try:
            assert [json.loads(line) for line in islice(session.stdout, len(expected))] == expected
        finally:
            os.killpg(session.pid, signal.SIGKILL)
    on_files = re.search(r"`(trackmatch match .*?)`", (ROOT / "README.md").read_text())[1]
    printed = subprocess.run(on_files.split(), capture_output=True, check=True, **options).stdout
    assert [json.loads(line) for line in printed.splitlines()][: len(expected)] == expected


@pytest.mark.parametrize("page", ["docs/which-route.md", "docs/detours.md"])
def test_a_job_page_prints_what_it_shows(page, tmp_path):
    assert blocks(page, "sh")
    for commands, expected in zip(blocks(page, "sh"), blocks(page, "json"), strict=True):
        options = {"cwd": tmp_path, "env": os.environ | {"PATH": PATH}, "capture_output": True, "text": True}
        assert subprocess.run(["bash", "-ec", commands], check=True, **options).stdout == expected


def test_the_python_example_runs():
    result = doctest.testfile(str(ROOT / "docs/python-api.md"), module_relative=False)
    assert (result.failed, result.attempted > 5) == (0, True)


def test_the_example_messages_are_whole_and_valid():
    _, query, *messages = blocks("docs/messages.md", "json")
    assert decode_query("example", query.encode()).properties["watch"]
    assert len(messages) == 6
    for text in messages:
        assert json.loads(msgspec.json.encode(msgspec.json.decode(text, type=Message))) == json.loads(text)


def test_the_settings_page_has_every_setting_and_profile():
    page = (ROOT / "docs/settings.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []
    for name in PROFILES["road"]:
        assert f"| `{name}` | " + " | ".join(str(profile[name]) for profile in PROFILES.values()) in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
