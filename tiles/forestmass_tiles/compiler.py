"""Numba, and the cache of what it has compiled.

Numba's own cache misses a change in a function of another file, and cannot be shared by workers that compile
at once. Here each kernel's file is named by a digest of all the code and constants that went into it.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from uuid import uuid4

import numba
import numpy as np
from llvmlite.binding import parse_assembly
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.extending import register_jitable
from platformdirs import user_cache_path

Function = Callable[..., Any]
log = logging.getLogger(__name__)
# Of fast-math, only fused multiply-add. With no reference counts, a slice of an array costs nothing.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "_nrt": False,
    "no_cfunc_wrapper": True,
}


def dispatcher(function: Function, formulas: Collection[Function]) -> Any:
    """The function, to be loaded or compiled for each type of arguments that it meets."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = _Cache(list(_ingredients(function, formulas)), formulas)
    return compiled


def _ingredients(function: Function, formulas: Collection[Function]) -> Iterator[object]:
    """A function's code, the constants that it names, and the same for each formula that it calls."""
    code = function.__code__
    yield from (
        function,
        code.co_code,
        code.co_names,
        code.co_consts,
        code.co_argcount,
        function.__defaults__,
    )
    named = [function.__globals__[name] for name in code.co_names if name in function.__globals__]
    for value in [*named, *(cell.cell_contents for cell in function.__closure__ or ())]:
        if callable(value) and value in formulas:
            yield from _ingredients(value, formulas)
        elif not isinstance(value, ModuleType):
            yield value.tolist() if isinstance(value, np.ndarray) else value


class _Cache(NullCache):
    """One kernel's machine code, a file for each type of arguments and each processor."""

    def __init__(self, ingredients: list[Any], formulas: Collection[Function]) -> None:
        self.name = f"{ingredients[0].__module__}.{ingredients[0].__name__}"
        self.called = [part for part in ingredients if callable(part) and part in formulas]
        assert not any(isinstance(c, CodeType) for c in ingredients[3]), "write inner functions as formulas"
        self.recipe = [getattr(part, "__name__", part) for part in ingredients]

    def _path(self, signature: Any, context: Any) -> Path:
        tools = sys.version, numba.__version__, np.__version__, _OPTIONS, context.codegen().magic_tuple()
        digest = hashlib.sha256(repr((self.recipe, signature, tools)).encode()).hexdigest()
        return cache_folder() / f"{self.name}-{digest[:24]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            stored = self._path(sig, target_context).read_bytes()
            if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                return CompileResult._rebuild(target_context, *pickle.loads(stored[32:]))  # type: ignore[no-untyped-call]
        _announce()
        for function in self.called:
            _register(function)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(OSError):
            path = self._path(sig, cres.target_context)
            (name, kind, (machine_code, _)), *rest = cres._reduce()
            # The bitcode serves for inlining, which no kernel needs, and takes most of the time to load.
            # Numba reads from it only the name of the function that Python calls.
            named = parse_assembly(f'define void @"{cres.fndesc.llvm_cpython_wrapper_name}"() {{ ret void }}')
            body = dumps(((name, kind, (machine_code, named.as_bitcode())), *rest))  # type: ignore[no-untyped-call]
            partial = path.with_name(uuid4().hex)
            partial.write_bytes(hashlib.sha256(body).digest() + body)
            partial.replace(path)


@cache
def _announce() -> None:
    log.info("Compiling for this machine. It takes some seconds, and is done only once.")


@cache
def _register(function: Function) -> None:
    register_jitable(forceinline=True, **_OPTIONS)(function)


@cache
def cache_folder() -> Path:
    """The first of NUMBA_CACHE_DIR, the user's cache and the temporary folder that is ours to write in."""
    uid = os.getuid() if hasattr(os, "getuid") else None
    roots = [user_cache_path(), Path(tempfile.gettempdir())]
    for root in [*map(Path, filter(None, [os.environ.get("NUMBA_CACHE_DIR")])), *roots]:
        folder = root / f"forestmass-kernels-{uid or 0}"
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if uid in (None, folder.lstat().st_uid) and os.access(folder, os.W_OK):  # code is run from it
                return folder
    raise OSError("no folder for compiled code")
