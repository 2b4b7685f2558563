import os
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import given
from hypothesis import strategies as st

from forestmass_tiles import compiler
from forestmass_tiles.grid.resample import block_mean
from forestmass_tiles.grid.runs import Selection, run_edges, running_sums, sum_by_run, weighted_sums

FORMULA = """
from forestmass_tiles.compiled import formula
FACTOR = {factor}
@formula
def changed(value):
    return value {sign} FACTOR
@formula
def added(first, second):
    return changed(first) + second
@formula
def taken(first, second):
    return changed(first) - second
"""
PROGRAM = """
import logging, sys
import numpy as np
from forestmass_tiles.compiled import elementwise, kernel
from other import added, changed, taken
@kernel
def first(values):
    return changed(values[0])
assert "numba" not in sys.modules
logging.basicConfig(level="INFO")
result, out = first(np.array([5])), np.zeros(2, int)
for at, function in enumerate([added, taken]):
    elementwise(function)(np.array([5]), np.array([1]), out[at:at + 1])
assert out.tolist() == [result + 1, result - 1]
import numba, os
assert numba.config.CACHE_DIR == os.environ["NUMBA_CACHE_DIR"]
print(result, "numba.np.linalg" in sys.modules)
"""


@pytest.fixture
def program(tmp_path):
    """Runs kernels whose formulas lie in another file. Gives the result, and whether it said that it compiled."""
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(factor=2, sign="*", **variables):
        (tmp_path / "other.py").write_text(FORMULA.format(factor=factor, sign=sign))
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} | variables
        done = subprocess.run(
            [sys.executable, "-B", tmp_path / "program.py"], env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        assert not (tmp_path / "__pycache__").exists()
        result, readied_compiler = done.stdout.split()
        compiled = "Compiling" in done.stderr
        assert readied_compiler == str(compiled)
        return int(result), compiled

    return run


def test_the_cache_is_used_until_a_called_formula_changes_or_it_is_damaged(program, tmp_path):
    assert program() == (10, True)
    assert program() == (10, False)
    (stored,) = tmp_path.glob("cache/**/*first*.nbc")
    stored.write_bytes(stored.read_bytes()[:-100])
    assert program() == (10, True)
    assert program(factor=3) == (15, True)
    assert program(sign="+") == (7, True)


@pytest.fixture
def cache_root(tmp_path, monkeypatch):
    """A new NUMBA_CACHE_DIR, for a `cache_folder` that remembers nothing."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "root"))
    monkeypatch.setattr(compiler, "user_cache_path", lambda: tmp_path / "home")
    monkeypatch.setattr(compiler, "cache_folder", compiler.cache_folder.__wrapped__)
    monkeypatch.setattr(compiler, "_numba_folder", compiler._numba_folder.__wrapped__)
    return tmp_path / "root"


@pytest.mark.skipif(os.name == "nt", reason="no owners and modes")
def test_a_cache_folder_that_others_may_write_or_that_is_a_link_is_passed_over(cache_root, tmp_path):
    folder = compiler.cache_folder()
    assert folder.parent == cache_root and folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    assert compiler.cache_folder().parent == tmp_path / "home"
    folder.chmod(0o700)
    folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    assert compiler.cache_folder().parent == tmp_path / "home"


def test_only_the_versions_used_last_are_kept(cache_root):
    for version in range(compiler.KEPT_FOLDERS + 3):
        os.utime(compiler._numba_folder(str(version)), (version, version))
    kept = {path.name for path in compiler.cache_folder().iterdir()}
    assert kept == {f"numba-{version}" for version in range(3, compiler.KEPT_FOLDERS + 3)}


def doubled(value):
    return 2 * value


def test_a_kernel_is_saved_under_a_lock_and_runs_though_it_cannot_be_saved(cache_root, monkeypatch):
    monkeypatch.setattr(compiler, "_LOCK_TIMEOUT_S", 0)
    with FileLock(compiler.cache_folder() / "numba.lock"):
        assert compiler.jit(doubled, "a")(3) == 6 and not list(cache_root.rglob("*.nbc"))
    assert compiler.jit(doubled, "a")(3) == 6 and list(cache_root.rglob("*.nbc"))
    with FileLock(compiler.cache_folder() / "numba.lock", timeout=0):
        pass


def test_without_a_home_the_cache_is_in_the_temporary_folder(program, tmp_path):
    nowhere = str(tmp_path / "program.py" / "home")
    names = "HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"
    variables = dict.fromkeys(names, nowhere) | {"TMPDIR": str(tmp_path)}
    assert [program(**variables) for _ in range(2)] == [(10, True), (10, False)]


def test_commands_for_tables_do_not_import_numba(tmp_path):
    rng = np.random.default_rng(0)
    nir = rng.uniform(0.2, 0.4, 30)
    table = np.column_stack([nir, 400 * nir + rng.normal(0, 5, 30)])
    np.savetxt(tmp_path / "t.csv", table, delimiter=",", header="nir,biomass_t_ha", comments="")
    script = (
        "import sys, forestmass; forestmass.train('t.csv', features='nir', out='m');"
        "forestmass.predict('m', table='t.csv', out='p.csv'); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 150), st.sampled_from([0, 0.1, 0.5, 0.97, 1]))
def test_runs_do_what_indexing_by_a_mask_does(seed, height, width, share):
    rng = np.random.default_rng(seed)
    mask, plane = rng.random((height, width)) < share, rng.normal(size=(height, width)).astype("float32")
    selection = Selection.of(mask)
    taken = selection.take(plane)
    assert taken.tolist() == plane[mask].tolist()
    assert (selection.spread(taken[None], -9)[0] == np.where(mask, plane, -9)).all()
    assert selection.places(np.flatnonzero(mask)).tolist() == list(range(mask.sum()))
    assert weighted_sums(taken, taken[None]) == pytest.approx((taken.astype(float) ** 2).sum(), rel=1e-12)
    edges = run_edges(mask)
    sums = sum_by_run(plane, edges, mask.ravel()[edges[:-1]], 2)
    assert sums == pytest.approx(np.bincount(mask.ravel(), plane.ravel(), 2), rel=1e-12, abs=1e-12)
    assert (running_sums(plane) == plane.cumsum(axis=1, dtype=float)).all()


def test_block_means_skip_gaps_and_take_a_ragged_edge():
    values = np.array([[[1, 3, -9, -9, 7], [np.nan, 5, -9, -9, 9], [2, 2, 4, -9, -9]]], "float32")
    assert block_mean(values, 2, 2, -9).tolist() == [[[3, -9, 8], [2, 4, -9]]]
