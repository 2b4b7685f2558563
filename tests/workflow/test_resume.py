import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import rasterio

import forestmass
import outputs
from forestmass_tiles.errors import InputError
from forestmass_tiles.run import cluster as clusters
from forestmass_tiles.run import runner
from forestmass_tiles.web import client as web
from forestmass_tiles.write import sheets
from forestmass_tiles.write.store import TileStore
from servers import serving

TILES = 361  # of 32 pixels


def command(forest, out, *more):
    inputs = "--imagery", forest / "scenes", "--dem", forest / "dem.tif", "--plots", forest / "plots300.csv"
    return ["run", *map(str, (*inputs, "--all-land", "--map-only", "--tile-size", 32, "--out", out, *more))]


@pytest.fixture
def start():
    """Starts Python modules in processes that end with the test."""
    with ExitStack() as stack:

        def call(*arguments):
            process = stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", *map(str, arguments)],
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                )
            )
            stack.callback(process.kill)
            return process

        yield call


def wait_for(condition):
    for _ in range(60_000):
        if condition():
            return
        time.sleep(0.002)
    raise TimeoutError


def finished(out):
    return len(list(out.glob(".forestmass/tiles/*/*.tile")))


def assert_same(out, forest_run):
    assert outputs.summary(out)["map_total"] == pytest.approx(forest_run[1]["map_total"], rel=1e-6)
    np.testing.assert_allclose(
        outputs.band(out / "biomass.tif"), outputs.band(forest_run[0] / "biomass.tif"), atol=0.05
    )


@pytest.mark.parametrize("how", ["kill", "interrupt"])
def test_a_stopped_run_goes_on_from_its_tiles(forest, forest_run, tmp_path, cli, start, how):
    if how == "interrupt" and (os.name == "nt" or signal.getsignal(signal.SIGINT) == signal.SIG_IGN):
        pytest.skip("Ctrl-C cannot be sent here")
    process = start("forestmass", *command(forest, tmp_path, "--workers", 1))
    wait_for(lambda: finished(tmp_path) >= 20)
    process.kill() if how == "kill" else process.send_signal(signal.SIGINT)
    assert process.wait() != 0
    done = finished(tmp_path)
    assert done < TILES and not list(tmp_path.glob("*.tif"))
    assert cli(*command(forest, tmp_path)).returncode == 0
    assert outputs.summary(tmp_path)["tiles"] == {"count": TILES, "reused": done}
    assert_same(tmp_path, forest_run)
    assert not finished(tmp_path)


@pytest.fixture
def interrupted(forest, tmp_path, monkeypatch):
    """The options of a run, on a copy of the inputs, that met a full disk after 10 tiles."""
    copy = shutil.copytree(forest, tmp_path / "in")
    options = {
        "imagery": copy / "scenes",
        "dem": copy / "dem.tif",
        "plots": copy / "plots.csv",
        "all_land": True,
    }
    options |= {"out": tmp_path / "out", "tile_size": 128, "map_only": True, "workers": 1}
    put = TileStore.put

    def until_full(store, window, tile):
        if finished(tmp_path / "out") == 10:
            raise OSError(errno.ENOSPC, "No space left on device")
        put(store, window, tile)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(TileStore, "put", until_full)
        forestmass.run(**options)
    return options


def test_a_full_disk_loses_no_tile(interrupted):
    assert forestmass.run(**interrupted)["tiles"] == {"count": 25, "reused": 10}


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"map_only": False}, {"topographic_correction": True}, {"resolution": 31}]
)
def test_other_settings_get_no_stale_tile(interrupted, change):
    assert forestmass.run(**interrupted | change)["tiles"]["reused"] == 0


def test_a_changed_raster_gets_no_stale_tile(interrupted):
    # One pixel, far from any plot, so the model stays the same; and the file's date is put back.
    before = interrupted["dem"].stat()
    with rasterio.open(interrupted["dem"], "r+") as dem:
        dem.write(np.full((1, 1), 1000, "int16"), 1, window=((0, 1), (0, 1)))
    os.utime(interrupted["dem"], ns=(before.st_atime_ns, before.st_mtime_ns))
    assert forestmass.run(**interrupted)["tiles"]["reused"] == 0


def test_a_server_that_fails_for_good_stops_the_run_resumably(forest, forest_run, tmp_path, monkeypatch):
    monkeypatch.setattr(web, "FIRST_BACKOFF_S", 0.001)
    out, put, (scene,) = tmp_path / "out", TileStore.put, (forest / "scenes").iterdir()
    with serving(forest, fail_every=10) as server:
        options = {
            "imagery": f"{server.url}/scenes/{scene.name}",
            "dem": f"{server.url}/dem.tif",
            "all_land": True,
        }
        options |= {"out": out, "tile_size": 64, "map_only": True, "cache": tmp_path / "cache"}
        options |= {"plots": forest / "plots300.csv"}

        def until_down(store, window, tile):
            put(store, window, tile)
            if finished(out) >= 10:
                server.fail_every = 1
                runner.close_all()
                shutil.rmtree(tmp_path / "cache", ignore_errors=True)

        with monkeypatch.context() as patch, pytest.raises(InputError, match="keeps answering HTTP"):
            patch.setattr(TileStore, "put", until_down)
            forestmass.run(**options)
        assert not list(out.glob("*.tif"))
        server.fail_every = 10
        assert forestmass.run(**options)["tiles"]["reused"] >= 10
        assert_same(out, forest_run)


def test_a_scheduler_with_no_workers_says_so(forest, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(clusters, "WAIT_FOR_WORKERS_S", 0.3)
    with (
        distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        pytest.raises(InputError, match="has no workers"),
    ):
        forestmass.write_features(
            dem=forest / "dem.tif", out=tmp_path / "f.tif", scheduler=cluster.scheduler_address
        )


@pytest.fixture
def cluster(tmp_path, start):
    """The address of a scheduler on loopback, its process, and those of its two workers."""
    distributed = pytest.importorskip("distributed")
    found = tmp_path / "scheduler.json"
    local = (
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        f"--scheduler-file={found}",
    )
    scheduler = start("distributed.cli.dask_scheduler", "--port=0", *local)
    worker = "distributed.cli.dask_worker", "--nthreads=1", "--no-nanny", f"--local-directory={tmp_path}"
    workers = [start(*worker, *local) for _ in range(2)]
    with distributed.Client(scheduler_file=str(found), timeout=120) as client:
        client.wait_for_workers(2, timeout=120)
        return client.scheduler.address, scheduler, workers


def test_a_lost_scheduler_is_named_and_the_next_run_goes_on(forest, forest_run, tmp_path, cli, cluster):
    out, (address, scheduler, _) = tmp_path / "out", cluster
    with ThreadPoolExecutor() as threads:
        running = threads.submit(cli, *command(forest, out, "--scheduler", address))
        wait_for(lambda: finished(out) >= 20)
        scheduler.kill()
    stopped = running.result()
    assert stopped.returncode == 2
    assert f"Error: --scheduler {address}: the scheduler was lost" in stopped.stderr
    assert cli(*command(forest, out)).returncode == 0
    assert outputs.summary(out)["tiles"]["reused"] >= 20
    assert_same(out, forest_run)


def test_workers_finish_sheets_and_sample_the_plots(
    forest, forest_rasters, forest_run, tmp_path, cluster, monkeypatch
):
    monkeypatch.setattr(sheets, "MAX_COG_PIXELS", 0)
    monkeypatch.setattr(sheets, "SHEET", 512)
    given = forest_rasters | {"plots": forest / "plots300.csv", "map_only": True, "scheduler": cluster[0]}
    as_finished, sent = clusters.Cluster.as_finished, []

    def noting(self, function, tasks):
        sent.append(function.args[0].func.__name__)
        return as_finished(self, function, tasks)

    monkeypatch.setattr(clusters.Cluster, "as_finished", noting)
    assert forestmass.run(**given, out=tmp_path / "out")["map_total"] == pytest.approx(
        forest_run[1]["map_total"]
    )
    assert sent[:2] == ["_sample_group", "_put_sheet"]
    found, expected = outputs.band(tmp_path / "out/biomass.vrt"), outputs.band(forest_run[0] / "biomass.tif")
    np.testing.assert_allclose(found, expected, atol=0.05)


def test_a_cluster_gives_the_same_map_though_a_worker_and_then_the_run_die(
    forest, forest_run, tmp_path, cli, start, cluster
):
    out, (address, _, workers) = tmp_path / "out", cluster
    arguments = command(forest, out, "--scheduler", address)
    process = start("forestmass", *arguments)
    wait_for(lambda: finished(out) >= 20)
    workers[0].kill()
    at_loss = finished(out)
    wait_for(lambda: finished(out) >= at_loss + 20)
    process.kill()
    assert process.wait() != 0
    assert (done := cli(*arguments)).returncode == 0, done.stderr
    assert outputs.summary(out)["tiles"]["reused"] >= at_loss + 20
    assert_same(out, forest_run)
