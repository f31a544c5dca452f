"""How the project's kernels are compiled and cached."""

import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate, but it also counts no references, which
# would otherwise cost more than a small node's arithmetic. Callers pass in every buffer.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_EXPORTED = ("external", "linkonce_odr")


@functools.cache
def _digest_of_sources(own_file: str) -> str:
    digest = hashlib.sha256()
    for path in [*sorted(Path(__file__).parent.rglob("*.py")), Path(own_file)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _CacheOfAllSources(FunctionCache):  # type: ignore[misc]
    """numba's own cache watches one file, and so misses a change to a routine in another."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = IndexDataCacheFile(
            self._cache_path,
            self._impl.filename_base,
            _digest_of_sources(inspect.getfile(function)),
        )


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    Give it arrays of one dtype and layout only: each other combination compiles again.
    """
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # no writable cache folder: compile in each process
        dispatcher._cache = _CacheOfAllSources(function)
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


@contextmanager
def announcing_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once if a kernel has to be compiled because it is not in the cache."""
    once = functools.cache(announce)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            once()

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
