"""Rasters on a server that delays, fails, stalls and expires tokens."""

import base64
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from concurrent import futures
from email.utils import formatdate
from functools import partial

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from dask.tokenize import tokenize
from rasterio.windows import Window

from forestmass_tiles.errors import InputError
from forestmass_tiles.read import gdal_pixels, headers
from forestmass_tiles.read.raster import Want, fetch_ahead, open_ahead, open_raster
from forestmass_tiles.run.runner import on_threads, on_workers, raster_work, running_on
from forestmass_tiles.web import client as web
from forestmass_tiles.web import remote, session
from forestmass_tiles.web.access import Access
from forestmass_tiles.web.cache import CacheSettings
from forestmass_tiles.web.session import reading_with
from servers import serving

VALUES = np.random.default_rng(0).integers(1, 60000, (1, 768, 768), "uint16")
BLOCK_BYTES = 128 * 128 * 2  # noise does not shrink
ALL = Window(0, 0, 768, 768)
FORMATS = {
    "a.tif": {"driver": "COG", "blocksize": 128, "compress": "deflate", "overviews": "none"},
    "a.img": {"driver": "HFA"},
    "a.jp2": {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100},
    "a.tiff": {"driver": "COG", "blocksize": 128, "compress": "lerc", "overviews": "none"},
}


def write(path, values=VALUES):
    if path.suffix == ".vrt":  # GDAL fetches it, and the a.tif beside it
        return rasterio.shutil.copy(path.with_suffix(".tif"), path, driver="VRT")
    place = {"crs": "EPSG:32647", "transform": rasterio.Affine(30, 0, 600000, 0, -30, 2500000)}
    shape = {"count": 1, "height": 768, "width": 768, "dtype": "uint16"}
    with rasterio.open(path, "w", **FORMATS[f"a{path.suffix}"], **shape, **place) as file:
        return file.write(values)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(web, "FIRST_BACKOFF_S", 0.001)
    (tmp_path / "served").mkdir()
    write(tmp_path / "served" / "a.tif")
    with serving(tmp_path / "served") as files:
        yield files


@pytest.fixture
def command(tmp_path):
    """Calls a function as a command would, with one cache for all calls."""

    def call(function, *arguments, size_gb=1):
        with reading_with(CacheSettings(tmp_path / "cache", size_gb)), raster_work():
            return function(*arguments)

    return call


def by_tiles(address, access=None, size=128):
    raster, found = open_raster(address, access=access), np.zeros_like(VALUES)
    on_threads(lambda tile: raster.read(tile, out=found[(..., *tile.toslices())]), raster.grid.tiles(size), 2)
    return found


def cached(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_neighbouring_tiles_share_requests(server, command):
    assert (command(by_tiles, f"{server.url}/a.tif") == VALUES).all()
    assert server.requests <= 9  # for 36 blocks, the header and two sidecars
    assert server.bytes < 1.05 * VALUES.nbytes and {method for method, *_ in server.log} == {"GET"}


def test_only_wanted_blocks_are_fetched(server, command):
    wanted = np.zeros((768, 768), bool)
    wanted[300, [130, 260, 700]] = True
    found = command(lambda: open_raster(f"{server.url}/a.tif").read(ALL, wanted=wanted))
    assert (found[:, wanted] == VALUES[:, wanted]).all()
    assert server.requests == 5 and server.bytes == pytest.approx(remote.HEADER_BYTES + 3 * BLOCK_BYTES, 0.01)


def test_many_files_are_opened_and_fetched_at_once(server, command):
    addresses, window = [f"{server.url}/a.tif?copy={copy}" for copy in range(20)], Window(300, 300, 9, 9)
    server.delay = 0.3

    def work():
        open_ahead((address, Access()) for address in addresses)
        rasters = [open_raster(address, access=Access()) for address in addresses]
        assert server.requests == 20 and server.most_at_once > 10
        server.reset()
        fetch_ahead(Want(raster, [1], window) for raster in rasters)
        assert all((raster.read(window) == VALUES[:, 300:309, 300:309]).all() for raster in rasters)
        assert server.requests == 20 and server.most_at_once > 10

    command(work)


def test_a_server_that_rations_requests_is_waited_for(server, monkeypatch):
    monkeypatch.setattr(web, "FIRST_BACKOFF_S", 0.005)
    server.delay, server.at_once = 0.02, 2
    (server.folder / "a.txt").write_bytes(b"a")
    assert on_threads(remote.get_bytes, [f"{server.url}/a.txt"] * 60, 60) == [b"a"] * 60
    assert 429 in [status for _, _, status, *_ in server.log]


def test_tiles_wait_together_and_compute_in_turn(server, command):
    server.delay, computing, most = 0.1, [], []

    def tile(raster, window):
        raster.read(window)
        computing.append(window)
        time.sleep(0.002)
        most.append(len(computing))
        computing.remove(window)

    def work():
        raster = open_raster(f"{server.url}/a.tif")
        on_threads(partial(tile, raster), raster.grid.tiles(128), 1)

    command(work)
    assert max(most) == 1 and server.most_at_once > 1


@pytest.mark.parametrize("name", ["a.tif", "a.img", "a.tiff"])
@pytest.mark.parametrize("fault", ["fail_every", "drop_every", "stall_every"])
def test_passing_faults_change_nothing(server, command, monkeypatch, name, fault):
    monkeypatch.setattr(web, "TIMEOUT_S", 1.0 if fault == "stall_every" else web.TIMEOUT_S)
    write(server.folder / name)
    setattr(server, fault, 3 if name == "a.img" else 7)
    assert (command(by_tiles, f"{server.url}/{name}", None, 256) == VALUES).all()


@pytest.mark.parametrize(
    ("settings", "name", "cause"),
    [
        ({}, "none.tif", r"no such file \(HTTP 404"),
        ({}, "none.jp2", r"no such file \(HTTP 404"),
        ({"token_uses": 1}, "a.tif", r"denied \(HTTP 403"),
        ({"ranges": False}, "a.tif", "does not answer range requests"),
        ({"fail_every": 1, "statuses": (503,)}, "a.tif", "keeps answering HTTP 503"),
        ({"stall_every": 1}, "a.tif", "timed out"),
        ({"drop_every": 1, "validators": False}, "a.tif", "dropped"),
    ],
)
def test_a_lasting_fault_is_named(server, command, monkeypatch, settings, name, cause):
    monkeypatch.setattr(web, "TIMEOUT_S", 0.2 if "stall_every" in settings else web.TIMEOUT_S)
    vars(server).update(settings)
    with pytest.raises(InputError, match=f"{name}: cannot be fetched.*{cause}") as caught:
        command(open_raster, f"{server.url}/{name}?sig=SECRET")
    assert "SECRET" not in repr(caught.value) and caught.value.__context__ is None
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("as_date", [True, False])
def test_retry_after_is_obeyed(server, command, as_date):
    until = int(time.time()) + 2
    server.fail_first, server.retry_after = 1, formatdate(until, usegmt=True) if as_date else 2
    assert (command(by_tiles, f"{server.url}/a.tif", Access()) == VALUES).all() and time.time() >= until


def test_a_retry_after_of_an_hour_is_not_waited_for(server, command):
    server.fail_every, server.retry_after = 1, 3600
    with pytest.raises(InputError, match="left for 3600 s"):
        command(open_raster, f"{server.url}/a.tif", None, Access())
    assert server.requests == 1


def test_a_long_wait_shows_its_progress(server, command, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    monkeypatch.setattr(session, "REPORT_EVERY_S", 0)
    server.delay = 0.3
    command(open_raster, f"{server.url}/a.tif")
    assert "Fetching: 0.0 MB" in caplog.text


@pytest.mark.parametrize(
    ("first", "second"), [("site=a&sig=S", "site=b&sig=S"), ("token=a", "token=b"), ("sp=a", "sp=b")]
)
def test_addresses_that_differ_in_more_than_a_signature_share_nothing(server, command, first, second):
    path = server.folder / "a.tif"
    command(by_tiles, f"{server.url}/a.tif?{first}")
    stamp = path.stat().st_mtime_ns
    write(path, VALUES[:, ::-1])
    os.utime(path, ns=(stamp, stamp))
    assert (command(by_tiles, f"{server.url}/a.tif?{second}") == VALUES[:, ::-1]).all()


def test_a_cache_that_is_damaged_where_no_decoder_would_notice_is_mended(server, command, tmp_path):
    write(server.folder / "a.img")
    command(by_tiles, f"{server.url}/a.img")
    piece = max(cached(tmp_path), key=lambda path: path.stat().st_size)
    piece.write_bytes(piece.read_bytes()[:500_000] + bytes(9) + piece.read_bytes()[500_009:])
    assert (command(by_tiles, f"{server.url}/a.img") == VALUES).all()


def test_a_copy_is_fetched_once_however_small_the_cache(server, command):
    write(path := server.folder / "a.img")
    assert (command(by_tiles, f"{server.url}/a.img", size_gb=0.0001) == VALUES).all()
    assert server.bytes < 1.1 * path.stat().st_size


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork")
def test_a_forked_child_reads_and_leaves_its_parent_able_to(server):
    script = f"""
import os, signal
from forestmass_tiles.web.remote import get_bytes
read = lambda: len(get_bytes("{server.url}/a.tif"))
size, child = read(), os.fork()
signal.alarm(60)
assert read() == size and (not child or (os.wait()[1] == 0 and read() == size))"""
    assert subprocess.run([sys.executable, "-W", "ignore", "-c", script], capture_output=True).stderr == b""


def test_a_refused_connection_is_named(server, command):
    with socket.socket() as closed, pytest.raises(InputError, match="connection is refused"):
        closed.bind(("127.0.0.1", 0))
        command(open_raster, f"http://127.0.0.1:{closed.getsockname()[1]}/a.tif")


@pytest.mark.parametrize("name", ["a.tif", "a.vrt"])
def test_a_read_that_fails_for_good_is_never_blank(server, command, monkeypatch, name):
    monkeypatch.setattr(gdal_pixels, "SILENCE_S", 2)  # GDAL may wait holding the GIL, which this server needs
    write(server.folder / name)

    def work():
        raster = open_raster(f"{server.url}/{name}")
        server.fail_every, server.statuses = 1, (500,)
        with pytest.raises(InputError, match="500"):
            on_threads(raster.read, raster.grid.tiles(256), 2)
        # The next read would otherwise join requests that are on their last try.
        for ranges in session.session().ranges.values():
            futures.wait(ranges._coming.values())
        server.fail_every = 0
        return raster.read(ALL)

    assert (command(work) == VALUES).all()


@pytest.mark.parametrize("name", ["a.tif", "a.jp2", "a.tiff"])
def test_tokens_are_renewed_and_kept_secret(server, command, tmp_path, caplog, monkeypatch, name):
    monkeypatch.setattr(headers, "MAX_JP2_BYTES", 0)  # so that GDAL fetches that one
    caplog.set_level(logging.DEBUG)
    write(server.folder / name)
    server.token_uses, access = 10**6, Access(server.token_url)

    def work():
        raster = open_raster(f"{server.url}/{name}", access=access)
        server.tokens.clear()
        assert (raster.read(ALL) == VALUES).all()
        return raster

    raster = command(work)
    assert [path for _, path, *_ in server.log].count("/token/collection") == 2
    assert b"SECRET" not in pickle.dumps(raster) and "SECRET" not in f"{caplog.text} {cached(tmp_path)}"


def test_a_token_is_renewed_before_it_expires(server, command):
    server.token_uses, server.token_seconds = 10**6, -1
    command(by_tiles, f"{server.url}/a.tif", Access(server.token_url))
    assert len(server.tokens) > 1 and 403 not in [status for _, _, status, *_ in server.log]


def test_a_token_that_could_not_be_had_is_asked_for_again(server, command, monkeypatch):
    """As by a worker, whose session outlives a run that fails."""
    monkeypatch.setattr(web, "_DOWN_FOR_S", 0)
    server.token_uses, server.fail_first, server.statuses = 10**6, 1, (404,)

    def work():
        with pytest.raises(InputError, match="without this token"):
            open_raster(f"{server.url}/a.tif", access=Access(server.token_url))
        return by_tiles(f"{server.url}/a.tif", Access(server.token_url))

    assert (command(work) == VALUES).all()


def test_workers_renew_their_own_tokens(server, command):
    server.token_uses = 5

    def work(address):
        raster = open_raster(f"{server.url}/a.tif", access=Access(server.token_url))
        server.tokens.clear()  # the client's has expired
        with running_on(address):
            return on_workers(raster.read, raster.grid.tiles(128), None, group=1)

    with pytest.importorskip("distributed").LocalCluster(
        n_workers=1, processes=True, protocol="tcp", host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        tiles = command(work, cluster.scheduler_address)
    assert (np.block([tiles[at : at + 6] for at in range(0, 36, 6)]) == VALUES).all()
    assert len(server.tokens) > 5


def test_other_formats_are_fetched_once_under_their_own_name(server, command):
    heights = np.arange(1201**2).reshape(1201, 1201).astype(">i2")
    heights.tofile(server.folder / "N22E100.hgt")
    for _ in range(2):
        server.reset()
        assert (
            command(lambda: open_raster(f"{server.url}/N22E100.hgt").read(ALL)) == heights[:768, :768]
        ).all()
    assert server.bytes == 1


def test_a_new_signature_is_the_same_file(server, command):
    first, second = (f"{server.url}/a.tif?se=20{year}&sp=r&sig=SECRET{year}" for year in (30, 31))
    command(by_tiles, first)
    server.reset()
    command(by_tiles, second)
    assert server.bytes == 1
    assert tokenize(command(open_raster, first)) == tokenize(raster := command(open_raster, second))
    assert "SECRET" not in repr(raster) and raster.name == "a.tif"


@pytest.mark.parametrize("validators", [True, False])
def test_a_changed_file_is_fetched_again(server, command, validators):
    server.validators = validators
    command(by_tiles, f"{server.url}/a.tif")
    write(server.folder / "a.tif", VALUES[:, ::-1])
    assert (command(by_tiles, f"{server.url}/a.tif") == VALUES[:, ::-1]).all()


def test_a_file_that_changes_during_a_run_stops_it(server, command):
    def work():
        raster = open_raster(f"{server.url}/a.tif")
        write(server.folder / "a.tif", VALUES[:, ::-1])
        raster.read(ALL)

    with pytest.raises(InputError, match="changed on the server"):
        command(work)


@pytest.mark.parametrize("harm", [lambda data: data[:100], lambda data: bytes(len(data)), lambda data: b""])
def test_a_damaged_cache_is_mended(server, command, tmp_path, harm):
    command(by_tiles, f"{server.url}/a.tif")
    for path in cached(tmp_path):
        path.write_bytes(harm(path.read_bytes()))
    assert (command(by_tiles, f"{server.url}/a.tif") == VALUES).all()
    server.reset()
    command(by_tiles, f"{server.url}/a.tif")
    assert server.bytes == 1


def test_the_cache_keeps_its_size_and_other_files(server, command, tmp_path):
    mine = tmp_path / "cache" / "ranges" / "notes.txt"
    mine.parent.mkdir(parents=True)
    mine.write_text("mine", "utf-8")
    assert (command(by_tiles, f"{server.url}/a.tif", size_gb=0.0005) == VALUES).all()
    assert 0 < sum(path.stat().st_size for path in cached(tmp_path)) <= 500_000 and mine.exists()


def test_two_commands_share_a_cache_that_is_too_small(server, command):
    work = partial(command, by_tiles, size_gb=0.0003)
    assert all((found == VALUES).all() for found in on_threads(work, [f"{server.url}/a.tif"] * 2, 2))


def test_a_cache_that_cannot_be_written_names_the_flag(server, command, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="--cache"):
        command(open_raster, f"{server.url}/a.tif")


@pytest.mark.parametrize(("name", "spelling"), [("样地 1.json", "样地 1.json"), ("a+b.json", "a%2Bb.json")])
def test_a_small_file_is_fetched_whatever_its_name(server, name, spelling):
    server.ranges = False
    (server.folder / name).write_bytes(b"[]")
    assert remote.get_bytes(f"{server.url}/{spelling}") == b"[]"


def test_an_answer_need_not_state_its_length(server):
    server.lengths, server.fail_every = False, 4
    address, content = f"{server.url}/a.tif", (server.folder / "a.tif").read_bytes()
    assert [remote.get_bytes(address) for _ in range(4)] == [content] * 4


def test_a_password_is_sent_and_kept_secret(server, command):
    server.password = "Basic " + base64.b64encode(b"me:SECRET@1").decode()
    address = f"{server.url}/a.tif".replace("//", "//me:SECRET%401@")
    assert (command(by_tiles, address) == VALUES).all()
    assert "SECRET" not in repr(command(open_raster, address))
    with pytest.raises(InputError, match="HTTP 401") as caught:
        command(open_raster, address.replace("me:", "you:").replace("a.tif", "a b.tif?key=SECRET"))
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_download_is_whole_though_it_breaks(server, ranges):
    server.drop_every, server.ranges = 2, ranges
    for _ in range(2):
        assert remote.get_bytes(f"{server.url}/a.tif") == (server.folder / "a.tif").read_bytes()


def test_s3_is_read_unsigned_and_is_paid_for_only_with_keys(server, command, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    (server.folder / "bucket").mkdir()
    write(server.folder / "bucket" / "a.tif")
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID"):
        command(by_tiles, "s3://bucket/a.tif", Access(s3="requester-pays"))
    assert not server.requests
    assert (
        command(by_tiles, "s3://bucket/a.tif", Access(s3="anonymous", region="us-west-2")) == VALUES
    ).all()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ID")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "KEY")
    paid = Access(s3="requester-pays", region="us-west-2")
    assert (command(by_tiles, "s3://bucket/a.tif", paid) == VALUES).all()
    client = session.session().client
    url = client.start(client.signed("s3://bucket/a.tif", paid)).result()
    assert "x-amz-request-payer=requester" in url and "X-Amz-Signature=" in url and "us-west-2" in url


STALLED = """
import sys
from forestmass_tiles.read.raster import open_raster
from forestmass_tiles.run.runner import on_threads

raster = open_raster(sys.argv[1])
print(flush=True), input()
on_threads(raster.read, raster.grid.tiles(128), 2)
"""


@pytest.mark.skipif(os.name == "nt" or signal.getsignal(signal.SIGINT) == signal.SIG_IGN, reason="no Ctrl-C")
@pytest.mark.parametrize("name", ["a.tif", "a.vrt"])
def test_ctrl_c_ends_a_stalled_read(server, tmp_path, name):
    write(server.folder / name)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    environment = os.environ | {"FORESTMASS_CACHE": str(tmp_path / "cache")}
    with subprocess.Popen(
        [sys.executable, "-c", STALLED, f"{server.url}/{name}"], env=environment, **pipes
    ) as run:
        run.stdout.readline()
        server.stall_every, server.requests = 1, 0
        run.stdin.write(b"\n")
        run.stdin.flush()
        while not server.requests and run.poll() is None:
            time.sleep(0.01)
        run.send_signal(signal.SIGINT)
        assert run.wait(web.TIMEOUT_S) == -signal.SIGINT, run.stderr.read()
