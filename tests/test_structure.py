"""Rules for the source as a whole."""

import ast
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
IMPORT_EVERYTHING = """
import importlib, pkgutil, stream_core
for module in pkgutil.walk_packages(stream_core.__path__, "stream_core."):
    print(importlib.import_module(module.name).__name__)
"""


def test_importing_the_core_creates_no_folder(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-B", "-c", IMPORT_EVERYTHING]
    imported = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert "stream_core.matcher" in imported.stdout.split()
    assert list(tmp_path.iterdir()) == []


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for file in (*ROOT.glob("stream_core/**/*.py"), *ROOT.glob("service/**/*.py")):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(str(file.relative_to(ROOT)))
    assert "Matcher" in files
    assert {name: places for name, places in files.items() if len(places) > 1} == {}
