"""Where compiled kernels are kept.

numba's own cache watches one file, and so misses a change to a routine in another. It also
ignores a folder that it cannot write to, such as an image's, fails on a damaged file, and loads
its whole compiler first.
"""

import functools
import hashlib
import inspect
import logging
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import config, serialize
from numba.core.caching import Cache, NullCache, _CacheLocator
from numba.core.compiler import CompileResult
from numba.misc.appdirs import AppDirs

from treeimpute_core.atomic import replacing
from treeimpute_core.errors import InputError

_COMPILING = "treeimpute is compiling what it needs for this machine; later runs start at once."
_NOT_KEPT = (
    "treeimpute cannot keep what it compiles, so the next run compiles too. "
    "Set NUMBA_CACHE_DIR to a writable folder, or run `treeimpute compile` when you install it."
)
_SEAL_BYTES = 32
_said: set[str] = set()


def _say_once(message: str) -> None:
    """As a warning, it is shown even where logging was never set up."""
    if message not in _said:
        _said.add(message)
        logging.getLogger("treeimpute").warning(message)


def cache_statement() -> str:
    """Say which CPUs the kernels of this process serve. Raise if some could not be kept."""
    if _NOT_KEPT in _said:
        raise InputError("no cache folder is writable; set NUMBA_CACHE_DIR to one that is")
    if config.CPU_NAME and config.CPU_FEATURES is not None:
        return f"Compiled for {config.CPU_NAME}, wherever NUMBA_CPU_NAME and _FEATURES are as here."
    return (
        "Compiled for this model of CPU. For an image that runs on others, set "
        "NUMBA_CPU_NAME=x86-64-v3 (on ARM, generic) and an empty NUMBA_CPU_FEATURES in it first."
    )


@functools.cache
def _digest_of(path: Path) -> bytes:
    files = sorted(path.rglob("*.py")) if path.is_dir() else [path]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()


class KernelCache(NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_func, self._source = function, Path(inspect.getfile(function))
        self._stamp = _digest_of(Path(__file__).parent) + _digest_of(self._source)

    def _folders(self) -> list[Path]:
        own = _CacheLocator.get_suitable_cache_subpath(self._source)
        beside = self._source.parent / "__pycache__"
        first = Path(config.CACHE_DIR, own) if config.CACHE_DIR else beside
        return [first, Path(AppDirs("numba", appauthor=False).user_cache_dir, own)]

    def _files(self, signature: Any, codegen: Any) -> list[Path]:
        """Each signature and CPU has its own, so that processes cannot mix up their entries."""
        key = Cache._index_key(self, signature, codegen), sys.implementation.cache_tag
        variant = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
        name = f"{self._source.stem}.{self._py_func.__name__}-{variant}.nbc"
        return [folder / name for folder in self._folders()]

    def _sealed(self, code: bytes) -> bytes:
        """The seal does not fit code that is damaged, or from other sources or another numba."""
        return hashlib.sha256(self._stamp + numba.__version__.encode() + code).digest() + code

    def load_overload(self, signature: Any, context: Any) -> Any:
        for file in self._files(signature, context.codegen()):
            with suppress(OSError):
                if (saved := file.read_bytes()) == self._sealed(code := saved[_SEAL_BYTES:]):
                    return CompileResult._rebuild(context, *pickle.loads(code))
        _say_once(_COMPILING)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"kernel {self._py_func.__name__} holds an address of this process")
        for file in self._files(signature, compiled.codegen):
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                with replacing(file) as scratch:
                    scratch.write_bytes(self._sealed(serialize.dumps(compiled._reduce())))
                return
        _say_once(_NOT_KEPT)
