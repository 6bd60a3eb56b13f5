"""Compiling inner functions only as far as linking them into a kernel needs.

numba optimises every function together with all that it calls, and makes machine code of it, although Python never
calls most of them. Leaving both steps to the kernel at the top saves most of the time that a first start takes.
This reaches into numba's classes, which is why the project holds numba to one minor version.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    @property
    def codegen(self) -> Any:
        # Only code that runs needs to be told of its environment.
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class LinkOnlyCompiler(compiler.Compiler):
    def compile_extra(self, func: Any) -> Any:
        state: Any = self.state
        state.library = _LinkOnlyLibrary(state.targetctx.codegen(), func.__qualname__)  # type: ignore[no-untyped-call]
        return super().compile_extra(func)  # type: ignore[no-untyped-call]
