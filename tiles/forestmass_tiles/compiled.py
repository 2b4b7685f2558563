"""Loops over pixels, compiled by Numba on first use and kept on disk. Importing this does not import Numba.

A `@kernel` is called from Python and releases the GIL. It allocates nothing: the caller hands it its outputs
and scratch space. Each new type of argument, down to whether an array is contiguous or read-only, is compiled
anew. A `@formula` is an ordinary function that kernels may call too.
"""

import threading
from collections.abc import Callable
from functools import cache, update_wrapper
from typing import Any, ParamSpec, TypeVar

import numpy as np

from forestmass_tiles.compiler import FORMULAS, jit, source_hash

P = ParamSpec("P")
T = TypeVar("T")
Number = Any  # a scalar in a kernel; from Python, most formulas take arrays as well
F32 = np.float32  # in a kernel, a plain 0.5 would make the whole formula float64
_lock = threading.Lock()


def formula(function: Callable[P, T]) -> Callable[P, T]:
    """Let kernels call this function."""
    FORMULAS.add(function)
    return function


def kernel(function: Callable[P, T]) -> Callable[P, T]:
    """The function as machine code. Its sums keep the order in which they are written."""
    compiled: Callable[P, T] | None = None
    # Hashed now, as the files may change before the first call.
    source = source_hash(function.__module__.partition(".")[0])

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        nonlocal compiled
        if compiled is None:
            with _lock:
                compiled = compiled or jit(function, source)
        return compiled(*args, **kwargs)

    return update_wrapper(call, function)


@cache
def elementwise(function: Callable[..., Number]) -> Callable[..., None]:
    """A kernel that applies a formula to each element of two or three flat arrays. Its last argument is the output."""

    def of_two(first: Any, second: Any, out: Any) -> None:
        for at in range(len(out)):
            out[at] = function(first[at], second[at])

    def of_three(first: Any, second: Any, third: Any, out: Any) -> None:
        for at in range(len(out)):
            out[at] = function(first[at], second[at], third[at])

    loop: Callable[..., None] = of_two if function.__code__.co_argcount == 2 else of_three
    # Named after the formula, the loop gets its own files in the cache, under the hash of the formula's package.
    loop.__module__, loop.__qualname__ = function.__module__, f"each_{function.__name__}"
    return kernel(loop)


@formula
def clip(value: Number, low: Number, high: Number) -> Number:
    """`np.clip`, also for scalars in a kernel."""
    return np.minimum(np.maximum(value, low), high)
