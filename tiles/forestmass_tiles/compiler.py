"""Compiling with Numba, and the private folder that holds Numba's cache. Numba is imported on first use.

Numba's cache notices a change in a kernel's own file, but not in a formula or a constant from another file.
So each version of the source gets a cache folder of its own, named by a hash.
"""

import hashlib
import logging
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from threading import get_ident
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

Function = Callable[..., Any]
log = logging.getLogger(__name__)
FORMULAS: set[Function] = set()  # the functions that kernels may call
KEPT_FOLDERS = 12  # of a few MB each. An installation uses two, one for each package
# Division by zero gives inf or NaN, as in NumPy. Of the fast-math flags, only fused multiply-add is allowed.
# Kernels allocate nothing, so they go without Numba's runtime and its reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
_LOCK_TIMEOUT_S = 30
_kernels: set[Function] = set()
_held_locks: dict[int, FileLock] = {}  # by thread


@cache
def source_hash(package: str) -> str:
    """A hash of all the source that a package's kernels can reach: its own, and this package's."""
    digest = hashlib.sha256()
    for name in sorted({package, "forestmass_tiles"}):
        for path in sorted(Path(str(import_module(name).__file__)).parent.rglob("[!.]*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def jit(function: Function, source: str) -> Function:
    """The function as machine code, cached under the hash `source`. Without a usable cache it is still compiled."""
    import numba

    _listen_to_numba()
    _kernels.add(function)
    decorate = partial(numba.njit, function, nogil=True, **_OPTIONS)
    config: Any = numba.config
    usual_folder = config.CACHE_DIR
    try:
        folder = _numba_folder(f"{source}-{numba.__version__}")
        config.CACHE_DIR = str(folder)  # Numba reads this as it decorates, and not again
        compiled: Any = decorate(cache=True)
        # Numba would first ready its whole compiler, and import SciPy for it: a tenth of a scene's time.
        compiled._cache.load_overload = compiled._cache._load_overload
    except (OSError, RuntimeError, AttributeError):
        return decorate()
    finally:
        config.CACHE_DIR = usual_folder
    if config.DISABLE_JIT or folder not in Path(compiled.stats.cache_path).parents:
        return decorate()  # Numba fell back on a folder of its own, where its cache could be stale

    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal compiled
        try:
            return compiled(*args, **kwargs)
        except Exception:  # a running kernel raises nothing; a damaged cache or a full disk raises all kinds
            shutil.rmtree(folder, ignore_errors=True)
            compiled = decorate()
            return compiled(*args, **kwargs)
        finally:
            if lock := _held_locks.pop(get_ident(), None):
                lock.release()

    return call


@cache
def _listen_to_numba() -> None:
    """Act when Numba has to compile one of our kernels, as it is not in the cache."""
    from numba.core import event
    from numba.extending import register_jitable

    register = cache(register_jitable(forceinline=True, **_OPTIONS))

    class Listener(event.Listener):
        def on_start(self, compiling: Any) -> None:
            if compiling.data["dispatcher"].py_func in _kernels:
                _announce()
                for function in list(FORMULAS):
                    register(function)

        def on_end(self, compiling: Any) -> None:
            # Numba saves next. Two processes that save a kernel at once, for different types or processors, can
            # pick the same file name, and later runs would load the wrong code. The kernel's call ends the lock.
            dispatcher = compiling.data["dispatcher"]
            if dispatcher.py_func in _kernels and dispatcher.stats.cache_path:
                lock = _held_locks[get_ident()] = FileLock(cache_folder() / "numba.lock")
                lock.acquire(_LOCK_TIMEOUT_S)

    event.register("numba:compile", Listener())  # type: ignore[no-untyped-call]


@cache
def _announce() -> None:
    log.info("Compiling for this machine. It takes some seconds, and is done only once.")


@cache
def _numba_folder(version: str) -> Path:
    """The cache of one version of the source. Those of the versions that were used longest ago are removed."""
    folder = cache_folder() / f"numba-{version}"
    folder.mkdir(exist_ok=True)
    os.utime(folder)
    with suppress(OSError):  # another process is removing them too
        for old in sorted(folder.parent.glob("numba-*"), key=os.path.getmtime)[:-KEPT_FOLDERS]:
            shutil.rmtree(old)
    return folder


@cache
def cache_folder() -> Path:
    """A folder that only this user can write to, in NUMBA_CACHE_DIR, the user's cache or the temporary folder."""
    uid = os.getuid() if hasattr(os, "getuid") else None
    roots = [os.environ.get("NUMBA_CACHE_DIR"), user_cache_path(), tempfile.gettempdir()]
    for root in filter(None, roots):
        folder = Path(root, f"forestmass-kernels-{uid or 0}").absolute()
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.lstat()  # code is run from this folder, so it must be no one else's, nor a link
            is_private = status.st_uid == uid and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            if stat.S_ISDIR(status.st_mode) and (is_private or uid is None) and os.access(folder, os.W_OK):
                return folder
    raise OSError("no private folder for compiled code")
