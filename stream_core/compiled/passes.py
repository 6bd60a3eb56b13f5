"""The passes from a function's bytecode to LLVM's code: those of numba's that the core needs.

The core has no closures, generators, `with` blocks, array expressions or reference counts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba.core import compiler_machinery, typed_passes, types, untyped_passes

from stream_core.compiled.indexing import PlainIndexing

_machinery: Any = compiler_machinery
_typed: Any = typed_passes
_BaseFunction: Any = types.functions.BaseFunction


@_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Lowering(_typed.NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "trackmatch_lowering", PlainIndexing


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    _Lowering,
    typed_passes.NoPythonBackend,
)


def pipeline() -> Any:
    manager = _machinery.PassManager("trackmatch")
    for one in _PASSES:
        manager.add_pass(one)
    manager.finalize()
    return manager


@contextmanager
def remembered_signatures() -> Iterator[None]:
    """numba works the type of `a + b` out afresh, several times, wherever it stands. Hold the compiler's lock."""
    usual = _BaseFunction.get_call_type
    known = cache(lambda function, context, kinds: usual(function, context, kinds, {}))

    def signature_of(function: Any, context: Any, kinds: Any, named: Any) -> Any:
        return usual(function, context, kinds, named) if named else known(function, context, tuple(kinds))

    _BaseFunction.get_call_type = signature_of
    try:
        yield
    finally:
        _BaseFunction.get_call_type = usual
