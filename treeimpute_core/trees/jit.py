"""How the project's kernels are compiled."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload, register_jitable

from treeimpute_core.trees.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate, but it also counts no references, which
# would otherwise cost more than a small node's arithmetic. Callers pass in every buffer.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_EXPORTED = ("external", "linkonce_odr")


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    Give it arrays of one dtype and layout only: each other combination compiles again.
    """
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


class _RoutineLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever inlined. numba would optimise it and make machine code of it by
    itself, again at each level of calls, which is about half of the time to compile a kernel.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()  # what callers link
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),  # for which no machine code is made
        ):
            for function in module.functions:
                if not function.is_declaration and function.linkage.name in _EXPORTED:
                    function.linkage = linkage


class _RoutineCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _RoutineLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


ROUTINE_OPTIONS = {"forceinline": True, "pipeline_class": _RoutineCompiler, **_OPTIONS}


def routine(function: Function) -> Function:
    """Mark a function that kernels call. It is inlined into them."""
    return cast(Function, register_jitable(**ROUTINE_OPTIONS)(function))


def implements(generic: Callable[..., Any], rule_class: type) -> Callable[[Function], Function]:
    """Make a routine the body of `generic` for calls whose first argument is a `rule_class`.

    The choice is made at compile time, so a kernel holds only the rule that it uses and,
    unlike one that takes functions as arguments, can be cached.
    """

    def register(function: Function) -> Function:
        @functools.wraps(function)
        def select(rule: Any, *_: Any) -> Function | None:
            return function if getattr(rule, "instance_class", None) is rule_class else None

        overload(generic, jit_options=ROUTINE_OPTIONS, strict=False)(select)
        return function

    return register
