"""Bundles, damaged downloads, and a web server on loopback."""

import gzip
import io
import re
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest

import forestmass
import outputs
from forestmass import InputError
from forestmass.imagery.sources import files
from imagery import made
from sample_data import landscape

VALUES, QA = made.reflectance(), made.clear()
QA[:5] = landscape.QA_CLOUD
SEEN = np.where(QA == landscape.QA_CLEAR, VALUES, np.nan)


@pytest.fixture
def folder(tmp_path):
    return made.scene(tmp_path / "普洱 scenes", VALUES, QA)


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz", ".tar.bz"])
def test_a_bundle_reads_as_its_folder_does(folder, read, suffix):
    made.assert_same(read(made.bundle(folder, folder.parent / f"download{suffix}")), SEEN)


def test_dates_look_inside_a_bundle_of_another_name(folder, tmp_path, read):
    made.assert_same(read(made.bundle(folder, tmp_path / "order_20230105.tar"), dates="2015/2015"), SEEN)


def test_a_bundle_beside_its_own_files_counts_once(folder, read):
    made.bundle(folder, folder.parent / "whole.tar").rename(folder / f"{folder.name}.tar")
    made.assert_same(read(folder), SEEN)


@pytest.mark.parametrize("suffix", [".tar", ".tar.gz"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.8])
def test_a_truncated_bundle_is_refused(folder, tmp_path, read, suffix, share):
    path = made.bundle(folder, tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=r"cut\.tar.*truncated.*Download it again"):
        read(path)


def test_a_bundle_cut_between_two_files_is_refused(folder, tmp_path, read):
    path = made.bundle(folder, tmp_path / "cut.tar")
    with tarfile.open(path) as archive:
        last = archive.getmembers()[-1].offset
    path.write_bytes(path.read_bytes()[:last])
    with pytest.raises(InputError, match="truncated"):
        read(path)


def test_a_bundle_with_a_changed_byte_is_refused(folder, tmp_path, read):
    path = made.bundle(folder, tmp_path / "bad.tar.gz")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="bundle is truncated or damaged"):
        read(path)


@pytest.mark.parametrize("label", ["SR_B5", "QA_PIXEL"])
@pytest.mark.parametrize("share", [0, 0.3, 0.95])
def test_a_truncated_geotiff_is_named(folder, read, label, share):
    path = folder / f"{folder.name}_{label}.TIF"
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=rf"{label}\.TIF.*truncated"):
        read(folder)


def test_a_missing_band_is_named(folder, tmp_path, cli):
    (folder / f"{folder.name}_SR_B6.TIF").unlink()
    done = cli("features", "--imagery", folder, "--out", tmp_path / "f.tif")
    assert done.returncode == 2 and "missing band swir1 (B6)" in done.stderr


def test_a_band_on_another_grid_is_named(folder, read):
    landscape.write(folder / f"{folder.name}_SR_B6.TIF", made.counts(VALUES[4, 1:]), landscape.ORIGIN)
    with pytest.raises(InputError, match=r"SR_B6\.TIF: its grid differs"):
        read(folder)


def test_members_are_written_only_in_the_scratch_folder(tmp_path):
    path, scratch = tmp_path / "odd.tar.gz", tmp_path / "a" / "scratch"
    with tarfile.open(path, "w:gz") as archive:
        link = tarfile.TarInfo("link_B1.TIF")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        for name in (
            "../up_B2.TIF",
            f"{tmp_path}/absolute_B3.TIF",
            "link_B1.TIF/in_B4.TIF",
            "a\\..\\..\\back_B5.TIF",
        ):
            member = tarfile.TarInfo(name)
            member.size = 1
            archive.addfile(member, io.BytesIO(b"x"))
    found = files.members(files.File(path.name, str(tmp_path), str(path)), scratch, lambda _: True)
    assert [Path(file.address).parent for file in found] == [scratch] * 4
    assert {file.parent for file in tmp_path.rglob("*") if file.is_file() and file != path} == {scratch}


def test_a_bundle_past_the_size_limit_is_refused_before_it_is_unpacked(tmp_path, read):
    member = tarfile.TarInfo("huge_B2.TIF")
    member.size = files.MAX_UNPACKED_BYTES + 1
    (tmp_path / "huge.tar.gz").write_bytes(gzip.compress(member.tobuf()))
    with pytest.raises(InputError, match="over 20 GB"):
        read(tmp_path / "huge.tar.gz")


class Ranges(SimpleHTTPRequestHandler):
    """Serves parts of files, as object stores do."""

    def do_GET(self):
        path, asked = Path(self.translate_path(self.path)), self.headers["Range"]
        if not (asked and path.is_file()):
            return super().do_GET()
        first, last = map(int, re.findall(r"\d+", asked))
        part = path.read_bytes()[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{path.stat().st_size}")
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        return self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path, monkeypatch):
    """The address of tmp_path. Commands that use it run in another process, as GDAL may hold the GIL."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Ranges, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_every_kind_of_imagery_is_read_over_http(tmp_path, web, cli):
    """Each lies beside the last, so that one command reads them all."""
    places = [landscape.ORIGIN @ landscape.ORIGIN.translation(50 * at, 0) for at in range(4)]
    whole, sparse, packed = (
        made.scene(tmp_path, VALUES, QA, made.product_id(f"2015020{at + 1}"), places[at]) for at in range(3)
    )
    next(sparse.glob("*RADSAT.TIF")).unlink()
    made.bundle(packed, tmp_path / "packed.tar.gz")
    made.stack(tmp_path / "stack.tif", SEEN, made.LEVEL2_NAMES, places[3])
    paths = whole.name, f"{sparse.name}/{sparse.name}_MTL.txt", "packed.tar.gz", "stack.tif?key=a/b"
    done = cli("features", *(f"--imagery={web}/{path}" for path in paths), "--out", tmp_path / "f.tif")
    assert done.returncode == 0, done.stderr
    made.assert_same(outputs.band(tmp_path / "f.tif", 4), np.tile(SEEN[3], 4))


def test_a_map_from_http_equals_one_from_disk(forest, model, tmp_path, web, cli):
    folder = made.scene(tmp_path, VALUES, QA)
    (tmp_path / "dem.tif").write_bytes((forest / "dem.tif").read_bytes())
    rasters = "--imagery", f"{web}/{folder.name}/", "--dem", f"{web}/dem.tif"
    done = cli("predict", model, *rasters, "--all-land", "--map-only", "--out", tmp_path / "web")
    assert done.returncode == 0, done.stderr
    local = forestmass.predict(
        model, imagery=folder, dem=tmp_path / "dem.tif", all_land=True, map_only=True, out=tmp_path / "disk"
    )
    assert outputs.summary(tmp_path / "web")["map_total"] == local["map_total"] > 0


def test_a_wrong_address_is_named(tmp_path, web, cli):
    done = cli("features", f"--imagery={web}/no.tar", f"--imagery={web}/no.tif", "--out", tmp_path / "f.tif")
    assert done.returncode == 2
    assert re.search(r"no\.tar: cannot be fetched.*404", done.stderr) and re.search(
        r"no\.tif.*404", done.stderr
    )
