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

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Number = Any  # a scalar in a kernel; from Python, most formulas take arrays as well
F32 = np.float32  # in a kernel, a plain 0.5 would make the whole formula float64

FORMULAS: set[Callable[..., Any]] = set()
_lock = threading.Lock()


def formula(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let kernels call this function."""
    FORMULAS.add(function)
    return function


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The function as machine code. Its sums keep the order in which they are written."""
    compiled: Callable[Arguments, Result] | None = None

    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        nonlocal compiled
        if compiled is None:
            with _lock:
                from forestmass_tiles.compiler import dispatcher

                compiled = compiled or dispatcher(function, FORMULAS)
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
    loop.__name__ = loop.__qualname__ = f"each_{function.__name__}"
    return kernel(loop)


@formula
def clip(value: Number, low: Number, high: Number) -> Number:
    """The value, held between two limits."""
    return np.minimum(np.maximum(value, low), high)
