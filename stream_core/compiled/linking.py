"""Compiling with less repeated work than numba does by itself, which shortens the first start.

numba optimises every function together with all that it calls, and makes machine code of it, although Python never
calls most of them. Here only the kernel at the top goes through those steps, once. This reaches into numba's
classes, which is why the project holds numba to one minor version.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage, create_new_module_pass_manager
from numba.core import codegen, compiler, types

from stream_core.compiled.passes import pipeline
from stream_core.compiled.references import by_reference, mark_unchanging

_JitLibrary: Any = codegen.JITCodeLibrary
_Compiler: Any = compiler.Compiler
_LINKED_AT_ONCE = 16


def _callees_first(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    if library not in found:
        is_complete = library._finalized and not isinstance(library, _InnerLibrary)
        for callee in () if is_complete else library._linking_libraries:
            _callees_first(callee, found)
        found[library] = None
    return found


class _KernelLibrary(_JitLibrary):  # type: ignore[misc]
    def finalize(self) -> None:
        callees = list(_callees_first(self, {}))[-2::-1]
        inner = [library._final_module for library in callees if isinstance(library, _InnerLibrary)]
        self._inner_names = {one.name for module in inner for one in module.functions if not one.is_declaration}
        # Each link takes as long as the module that it adds to, so they are joined in groups first.
        for first in range(0, len(inner), _LINKED_AT_ONCE):
            group = inner[first].clone()
            for module in inner[first + 1 : first + _LINKED_AT_ONCE]:
                group.link_in(module, preserve=True)
            self._final_module.link_in(group)
        # One of numba's own is linked in only if something already there calls it, so callers must come first.
        for library in callees:
            self._reload_init.update(library._reload_init)
            if not isinstance(library, _InnerLibrary):
                self._final_module.link_in(library._get_module_for_linking(), preserve=True)
        self._linking_libraries: list[Any] = []
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        # Once no other module can call them, LLVM drops those that it has inlined, and arguments that are not read.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr or function.name in self._inner_names:
                function.linkage = Linkage.internal
        # numba runs a further round of passes first, to remove reference counting, of which kernels have none.
        # Loops that gain from vectors are written with lanes. Vectorising the others only lengthens the compile.
        passes, builder = self._codegen._module_pass_manager(loop_vectorize=False)
        passes.run(self._final_module, builder)


class _InnerLibrary(_KernelLibrary):
    @property
    def codegen(self) -> Any:
        # Only code that runs needs to be told of its environment.
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        raise TypeError(f"{self.name} can be called only from a function that is compiled with @kernel")


class _StageLibrary(_InnerLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration:
                mark_unchanging(function)
                function.attributes.add("noinline")
        super().add_ir_module(module)


def _compiler_with(library: Any) -> Any:
    class Compiler(_Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

        def define_pipelines(self) -> list[Any]:
            return [pipeline()]

    return Compiler


KERNEL_COMPILER, STAGE_COMPILER, INLINE_COMPILER = map(_compiler_with, (_KernelLibrary, _StageLibrary, _InnerLibrary))


def _widened(kind: Any) -> Any:
    kind = by_reference(types.unliteral(kind))
    if isinstance(kind, types.Tuple | types.UniTuple):
        return types.Tuple(list(map(_widened, kind)))
    return types.int64 if isinstance(kind, types.Integer) and kind.bitwidth < 64 else kind  # type: ignore[attr-defined]


def with_few_versions(dispatcher: Any) -> Any:
    """Have one version of a function serve constants and narrow integers too. numba would compile one for each."""
    template_for = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template_for(tuple(map(_widened, kinds)), named)
    return dispatcher
