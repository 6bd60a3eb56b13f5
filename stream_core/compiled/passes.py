"""The passes from a function's bytecode to LLVM's code: those of numba's that the core needs.

The core has no closures, generators, `with` blocks, array expressions or reference counts.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba.core import cgutils, compiler_machinery, ir, typed_passes, types, untyped_passes
from numba.cpython import builtins
from numba.extending import intrinsic

from stream_core.compiled.indexing import PlainIndexing

_machinery: Any = compiler_machinery
_typed: Any = typed_passes
_do_minmax: Any = builtins.do_minmax
_BaseFunction: Any = types.functions.BaseFunction


def _extreme(beats: Callable[[Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _do_minmax(context, builder, list(signature.args[0]), cgutils.unpack_tuple(builder, values[0]), beats)

    def typed(context: Any, *numbers: Any) -> Any:
        kinds = list(map(types.unliteral, numbers))
        return context.unify_types(*kinds)(types.StarArgTuple.from_types(kinds)), generate

    return intrinsic(typed)


_EXTREMES = {"min": _extreme(operator.lt), "max": _extreme(operator.gt)}


@_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _InlineMinAndMax(_machinery.FunctionPass):  # type: ignore[misc]
    """numba would compile each as a function, for every pair of types. These take numbers, not a sequence."""

    _name = "trackmatch_min_and_max"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                if isinstance(name := assignment.value, ir.Global) and name.name in _EXTREMES:
                    name.value = _EXTREMES[name.name]
        return True


@_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Lowering(_typed.NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "trackmatch_lowering", PlainIndexing


_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    _InlineMinAndMax,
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
