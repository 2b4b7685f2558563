"""Timing whole processes, and keeping their inputs. For Linux, whose accounts give the peak memory."""

import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryFile
from typing import NamedTuple

HERE = Path(__file__).parent
SCRATCH = HERE.parent / "build" / "benchmarks"
OUT = SCRATCH / "out"


class Cost(NamedTuple):
    seconds: float
    peak_mb: float
    output: str = ""


def made(build, name, *arguments):
    """The folder that `build` fills, once. It runs apart, as a child's peak memory starts at its parent's."""
    folder = SCRATCH / name
    if not (done := folder / ".done").exists():
        print(f"Making the synthetic inputs {name}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        # A forked child can hang in GDAL, waiting for threads that only its parent has.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(build, folder, *arguments).result()
        done.touch()
    return folder


def timed(*arguments, keep=False):
    """The cost of one Python process. It finds `OUT` empty, unless that is to `keep` what it holds."""
    if not keep:
        shutil.rmtree(OUT, ignore_errors=True)
        OUT.mkdir(parents=True)
    with TemporaryFile("w+", encoding="utf-8") as output:
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if status:
            sys.exit(f"{arguments} failed:\n{output.read()}")
        return Cost(seconds, usage.ru_maxrss / 1024, output.read())


def in_turn(commands, repeats):
    """Each command's median time and highest peak. Taking turns spreads the machine's noise over all."""
    for command in commands.values():  # once unmeasured, to warm the caches of files and of compiled code
        timed(*command)
    rounds = [{name: timed(*command) for name, command in commands.items()} for _ in range(repeats)]
    return {
        name: Cost(median(r[name].seconds for r in rounds), max(r[name].peak_mb for r in rounds))
        for name in commands
    }


def forestmass(*words, **options):
    """The arguments of a command."""
    flags = [
        f"--{key.replace('_', '-')}" + f"={value}" * (value is not True) for key, value in options.items()
    ]
    return "-m", "forestmass", *words, *flags


def floor(*inputs):
    """The arguments that decode these files and folders."""
    return HERE / "floor.py", *inputs
