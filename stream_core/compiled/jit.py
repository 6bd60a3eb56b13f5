"""How the core is compiled, and where the compiled code is kept."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import config

Function = TypeVar("Function", bound=Callable[..., Any])
_njit: Any = numba.njit  # its stubs leave out the options used here
_config: Any = config  # numba fills this module in as it loads


def _cache_folder() -> Path:
    # numba notices edits to a function's own file only, so the folder is named after all the sources.
    digest = hashlib.sha256(str(_config.BOUNDSCHECK).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    folder = Path(_config.CACHE_DIR or platformdirs.user_cache_dir("trackmatch"), digest.hexdigest()[:16])
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder


CACHE_FOLDER = _cache_folder()

# Kernels work in arrays that their callers own. That lets them run without reference counting,
# which would cost more than the work in the small ones.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def is_cached() -> bool:
    """Whether the matcher's loop has been compiled before, so that loading it will be quick."""
    return any(CACHE_FOLDER.glob("*/loop.advance-*.nbc"))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It is cached on disk if there is anywhere to write."""
    outside, _config.CACHE_DIR = _config.CACHE_DIR, str(CACHE_FOLDER)
    try:
        return cast(Function, _njit(cache=os.access(CACHE_FOLDER, os.W_OK), **_OPTIONS)(function))
    finally:
        _config.CACHE_DIR = outside


def stage(function: Function) -> Function:
    """Compile a large function that only compiled code calls."""
    return cast(Function, _njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile a function that only compiled code calls, into each of its callers."""
    return cast(Function, _njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))
