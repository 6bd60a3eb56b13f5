"""How the core is compiled: one decorator for functions that Python calls, and two for those that it does not."""

from collections.abc import Callable
from typing import Any, cast

import numba

from stream_core.compiled.cache import cache_on_first_use
from stream_core.compiled.linking import INLINE_COMPILER, KERNEL_COMPILER, STAGE_COMPILER, with_few_versions

_njit: Any = numba.njit  # its stubs leave out the options used here

# Kernels work in arrays that their callers own. That lets them run without reference counting,
# which would cost more than the work in the small ones.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INNER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It lets other threads run, and is cached on disk if that is possible."""
    compile_it = _njit(nogil=True, forceinline=False, pipeline_class=KERNEL_COMPILER, **_OPTIONS)
    return cast(Function, cache_on_first_use(compile_it(function)))


def stage[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a large function that only compiled code calls. It is never copied into its callers."""
    compile_it = _njit(forceinline=False, pipeline_class=STAGE_COMPILER, **_INNER_OPTIONS)
    return cast(Function, with_few_versions(compile_it(function)))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only compiled code calls, into each of its callers."""
    compile_it = _njit(forceinline=True, pipeline_class=INLINE_COMPILER, **_INNER_OPTIONS)
    return cast(Function, with_few_versions(compile_it(function)))
