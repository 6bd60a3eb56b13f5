"""Where compiled code is kept between runs. Nothing is written until a kernel is first called."""

import gc
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs
from numba.core import compiler_lock, config
from numba.core.runtime import nrt

from stream_core.compiled.passes import remembered_signatures

_config: Any = config  # numba fills this module in as it loads
_runtime: Any = nrt.rtsys
_KEPT_UNUSED_S = 7 * 86_400


@cache
def cache_folder() -> Path:
    # numba notices edits to a function's own file only, so the folder is named after all the sources.
    digest = hashlib.sha256(str(_config.BOUNDSCHECK).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return Path(_config.CACHE_DIR or platformdirs.user_cache_dir("trackmatch"), digest.hexdigest()[:16])


def is_cached() -> bool:
    """Whether the matcher's loop has been compiled before, so that loading it will be quick."""
    return any(cache_folder().glob("*/loop.advance-*.nbc"))


@cache
def _prepare_folder() -> bool:
    """Make the folder, delete those of other versions unused for a week, and return whether it is writable."""
    folder = cache_folder()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        for other in folder.parent.iterdir():
            if (
                re.fullmatch("[0-9a-f]{16}", other.name)
                and folder.stat().st_mtime - other.lstat().st_mtime > _KEPT_UNUSED_S
            ):
                shutil.rmtree(other, ignore_errors=True)
    return os.access(folder, os.W_OK)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """The compiler makes millions of objects that last, and looking through them takes a seventh of its time."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], 5_000_000) if usual[0] else 0)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _load_without_compiler(stored: Any) -> None:
    """Before it reads its cache, numba would import all that it can compile, which takes longer than the reading."""

    def load(signature: Any, context: Any) -> Any:
        _runtime.initialize(context)
        with stored._guard_against_spurious_io_errors():
            return stored._load_overload(signature, context)

    stored.load_overload = load


def cache_on_first_use(dispatcher: Any) -> Any:
    """numba's own `cache=True` would make folders as soon as the module is imported."""

    def compile_with_cache(signature: Any) -> Any:
        with compiler_lock.global_compiler_lock:
            if vars(dispatcher).pop("compile", None) and _prepare_folder():
                outside, _config.CACHE_DIR = _config.CACHE_DIR, str(cache_folder())
                try:
                    dispatcher.enable_caching()
                finally:
                    _config.CACHE_DIR = outside
                _load_without_compiler(dispatcher._cache)
            with _rare_collections(), remembered_signatures():
                return dispatcher.compile(signature)

    dispatcher.compile = compile_with_cache
    return dispatcher
