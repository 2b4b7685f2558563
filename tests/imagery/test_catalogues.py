"""STAC Items and searches, on servers on loopback."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import shapely
from rasterio.transform import from_origin

import forestmass
import outputs
from forestmass import InputError
from forestmass.field.region import Region
from forestmass.imagery.sources import catalogues, searching
from forestmass.imagery.sources.listed import latest_versions, listed_deliveries, listed_tiles
from forestmass.imagery.sources.stac import Area
from forestmass.options.imagery import ImageryOptions
from imagery import made
from sample_data import landscape
from servers import serving

KEYS = ("blue", "green", "red", "nir08", "swir16", "swir22", "qa_pixel")
DAYS = ("2015-01-15", "2015-01-31", "2015-02-16", "2015-03-04")
WORLD = Area(shapely.box(-179, -80, 179, 85))


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("forestmass_tiles.web.client.FIRST_BACKOFF_S", 0.001)


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    """A folder with a synthetic season, its DEM and land cover as Items, and the options that map it."""
    folder, rng = tmp_path_factory.mktemp("season"), np.random.default_rng(0)
    elevation, closure, truth = landscape.forest(rng, 300)
    items = []
    for index, day in enumerate(DAYS):
        qa, name = made.clear((300, 300)), made.product_id(day.replace("-", ""))
        qa[:, : 30 * index] = landscape.QA_CLOUD
        scene = landscape.write_scene(folder / "scenes", rng, closure, qa, scene=name)
        files = {
            k: scene / f"{name}_{x}.TIF" for k, x in zip(KEYS, (*made.LEVEL2_NAMES, "QA_PIXEL"), strict=True)
        }
        items.append(made.item(name, files, folder, day, **{"eo:cloud_cover": 5 + 10 * index}))
    made.write_items(folder / "items.json", items)
    landscape.write_dem(folder / "dem.tif", elevation)
    tiles = [made.item("dem", {"data": folder / "dem.tif"}, folder, "2021-04-22", "cop-dem-glo-30")]
    for year, cover in (
        (2020, np.where(truth > 40, np.where(elevation > 1500, 10, 95), 40)),
        (2021, truth * 0 + 40),
    ):
        path = landscape.write(folder / f"cover{year}.tif", np.uint8(cover), landscape.ORIGIN, nodata=0)
        tiles.append(made.item(path.stem, {"map": path}, folder, f"{year}-01-01", "esa-worldcover"))
    landscape.random_plots(np.where(truth > 40, truth, np.nan)[:-20, :-20], 60, 0).to_csv(
        folder / "plots.csv", index=False
    )
    region = made.region(folder / "region.geojson", np.add(items[0]["bbox"], [0.003, 0.003, -0.003, -0.003]))
    options = {"plots": folder / "plots.csv", "region": region, "dates": "2015-01/2015-03", "map_only": True}
    return folder, items + tiles, options


def local(folder):
    return {"dem": folder / "dem.tif", "mask": folder / "cover2020.tif", "mask_values": "10,95"}


@pytest.fixture(scope="module")
def total(season):
    folder, _, options = season
    return forestmass.run(imagery=folder / "scenes", out=folder / "disk", **local(folder), **options)[
        "map_total"
    ]


@pytest.fixture(scope="module")
def api(season):
    """A real STAC server, and the file server that its Items point to."""
    folder, items, _ = season
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with serving(folder) as web:
        listed = made.write_items(folder / "served.json", items, f"{web.url}/")
        rustac = shutil.which("rustac", path=Path(sys.executable).parent)
        command = [rustac, "serve", "-a", f"127.0.0.1:{port}", "--create-collections", listed]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None:
                    with socket.socket() as probe:
                        if not probe.connect_ex(("127.0.0.1", port)):
                            break
                    time.sleep(0.05)
                yield f"http://127.0.0.1:{port}", web
            finally:
                server.kill()


def searched(season, api, **changes):
    found = {
        "imagery": "stac:landsat",
        "dem": "stac:copernicus",
        "mask": "stac:worldcover",
        "catalog": api[0],
    }
    return found | season[2] | changes


@pytest.mark.parametrize("fail_every", [None, 0, 10])
def test_a_file_of_items_gives_the_total_of_the_disk(season, total, tmp_path, fail_every):
    folder, _, options = season
    with serving(folder, fail_every=fail_every or 0) as web:
        address = folder / "items.json" if fail_every is None else f"{web.url}/items.json"
        found = forestmass.run(imagery=address, out=tmp_path / "out", **local(folder), **options)
    assert found["map_total"] == pytest.approx(total, rel=1e-6)


def test_a_mask_of_items_is_their_rasters_and_not_their_outlines(season, total, tmp_path):
    folder, items, options = season
    mask = made.write_items(folder / "cover.json", [item for item in items if item["id"] == "cover2020"])
    found = forestmass.run(
        imagery=folder / "scenes", out=tmp_path, **local(folder) | {"mask": mask}, **options
    )
    assert found["map_total"] == pytest.approx(total, rel=1e-6)


def test_a_search_gives_that_total_and_a_file_that_repeats_it(season, api, total, tmp_path, monkeypatch):
    """The server stands in for Planetary Computer, with tokens that expire during the run."""
    url, web = api
    name = "planetary-computer"
    mock = replace(catalogues.CATALOGUES[name], url=url, tokens=f"{web.url}/token", signs=web.url)
    monkeypatch.setitem(catalogues.CATALOGUES, name, mock)
    monkeypatch.setattr(searching, "PAGE", 3)
    monkeypatch.setattr(web, "token_uses", 20)
    first = forestmass.run(out=tmp_path / "a", **searched(season, api, catalog=None))
    assert first["map_total"] == pytest.approx(total, rel=1e-6) and len(web.tokens) > 3
    assert not any(b"SECRET" in file.read_bytes() for file in (tmp_path / "a").rglob("*") if file.is_file())
    again = forestmass.run(
        imagery=tmp_path / "a/items.json", out=tmp_path / "b", **local(season[0]), **season[2]
    )
    assert again["map_total"] == pytest.approx(total, rel=1e-6)


def test_a_killed_search_is_finished_by_the_same_command(season, api, total, tmp_path, cli, monkeypatch):
    web, given = api[1], searched(season, api, out=tmp_path / "out", cache=tmp_path / "cache", map_only=None)
    words = ["run", "--map-only", *(f"--{key}={value}" for key, value in given.items() if value)]
    web.reset()
    monkeypatch.setattr(web, "delay", 0.05)
    with subprocess.Popen([sys.executable, "-m", "forestmass", *words], stderr=subprocess.DEVNULL) as run:
        while run.poll() is None and not any(start for _, _, _, start, _ in list(web.log)):
            time.sleep(0.005)  # until the first block of pixels has been asked for
        run.kill()
    assert run.returncode and not (tmp_path / "out/summary.json").exists()
    done = cli(*words)
    assert done.returncode == 0, done.stderr
    assert outputs.summary(tmp_path / "out")["map_total"] == pytest.approx(total, rel=1e-6)


def test_check_counts_the_scenes_and_fetches_only_their_headers(season, api):
    api[1].reset()
    found = forestmass.check(**searched(season, api, max_cloud=30))
    assert found["scenes"] == 3
    stored = sum(path.stat().st_size for path in season[0].glob("scenes/*201501*/*.TIF")) * 1.5 / 1e9
    assert found["gigabytes"] == pytest.approx(stored, rel=0.25)
    assert not [entry for entry in api[1].log if "scenes" in entry[1] and entry[3]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"dates": "2016"}, "none lies in --dates 2016-01-01/2016-12-31"),
        ({"max_cloud": 1}, r"--max-cloud 1\. The clearest has 5\.0%"),
        ({"imagery": "stac:no-such"}, "no Item of no-such over the region"),
        ({"dates": None}, "needs --dates"),
        ({"region": None}, "needs --region"),
    ],
)
def test_an_empty_search_says_which_condition_emptied_it(season, api, changes, cause):
    with pytest.raises(InputError, match=cause):
        forestmass.check(**searched(season, api, **changes))


@contextmanager
def answering(*pages):
    """An API that gives these answers to searches in turn, or fails with those that are numbers."""
    bodies, answers = [], iter(pages)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            core = [f"https://api.stacspec.org/v1.0.0/{part}" for part in ("core", "item-search")]
            links = [{"rel": "search", "href": f"{url}/search", "type": "application/geo+json"}]
            self.send(
                {
                    "type": "Catalog",
                    "id": "a",
                    "stac_version": "1.0.0",
                    "description": "",
                    "conformsTo": core,
                    "links": links,
                }
            )

        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send(next(answers))

        def send(self, page):
            for link in page.get("links", ()) if isinstance(page, dict) else ():
                link["href"] = f"{url}/search"
            self.send_response(page if isinstance(page, int) else 200)
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield url, bodies
        finally:
            server.shutdown()


def listed(address, area=None, **options):
    period = {"--dates": (np.datetime64("2000-01-01").item(), np.datetime64("2030-01-01").item())}
    return latest_versions(listed_deliveries(str(address), ImageryOptions(**options), area, period))


def test_recorded_pages_are_followed_through_failures_and_filtered_again(real_data):
    pages = [
        json.loads((real_data / f"stac/page_es_s2_and_landsat_{n}.json").read_text())["response"]
        for n in (1, 2)
    ]
    with answering(429, pages[0], 503, pages[1]) as (url, bodies):
        (found,) = listed(
            "stac:sentinel-2", Area(shapely.box(-105.2, 40.1, -105.1, 40.2)), catalog=url, max_cloud=50
        )
    assert found.name == "S2A_13TDE_20231008_0_L2A" and "next" in bodies[-1]
    assert set(bodies[0]) == {"bbox", "collections", "datetime", "limit"}


@pytest.mark.parametrize("option", ["plots", "region", "dem", "imagery", "catalog", "layer"])
def test_no_secret_reaches_a_message(season, tmp_path, caplog, option):
    caplog.set_level("INFO")
    with serving(tmp_path) as web, pytest.raises(InputError) as caught:
        address = web.url.replace("//", "//me:SECRET@") + "/none.csv?sig=SECRET"
        imagery = "stac:landsat" if option == "catalog" else season[0] / "scenes"
        forestmass.check(**season[2] | {"imagery": imagery, "all_land": True, option: address})
    assert "none.csv" in str(caught.value) and "SECRET" not in f"{caught.value} {caplog.text}"


def test_a_server_that_keeps_failing_is_named():
    with answering(*[503] * 20) as (url, _), pytest.raises(InputError, match=r"search failed.*503"):
        listed("stac:landsat", WORLD, catalog=url)


def test_a_region_across_the_antimeridian_is_searched_as_two_boxes():
    area = Area.of(Region(Path("r"), shapely.box(813000, 8134000, 825000, 8146000), "EPSG:32760"))
    (west, _, edge, _), (other_edge, _, east, _) = sorted(area.boxes, reverse=True)
    assert (edge, other_edge) == (180, -180) and 179.9 < west < 180 and -180 < east < -179.9


@pytest.mark.parametrize(
    ("file", "family", "bands"),
    [
        ("pc_landsat_c2_l2_items", "Landsat", 9),
        ("usgs_landsat7_sr_item", "Landsat", 8),
        ("pc_s2_l2a_items", "Sentinel-2", 11),
        ("es_s2_c1_l2a_items", "Sentinel-2", 11),
        ("es_s2_l2a_20220226_item", "Sentinel-2", 11),
    ],
)
def test_each_providers_assets_are_known(real_data, file, family, bands):
    found = listed(real_data / f"stac/{file}.json")[0]
    assert (found.family.name, len(found.files)) == (family, bands)
    assert all(bool(each.access and each.access.token_url) == file.startswith("pc") for each in found.files)


def test_cloud_is_filtered_here(real_data):
    path = real_data / "stac/pc_s2_33_items_for_server.json"
    median = np.median(
        [item["properties"]["eo:cloud_cover"] for item in json.loads(path.read_text())["features"]]
    )
    assert len(listed_deliveries(str(path), ImageryOptions(max_cloud=median - 1e-9), None, {"": None})) == 16


def test_requester_pays_needs_its_flag(real_data, tmp_path):
    page = json.loads((real_data / "stac/page_es_s2_and_landsat_1.json").read_text())["response"]
    path = made.write_items(tmp_path / "items.json", page["features"][1:])
    with pytest.raises(InputError, match="--requester-pays"):
        listed(path)
    assert listed(path, requester_pays=True)[0].files[0].access.s3 == "requester-pays"
    page = json.loads((real_data / "stac/page_es_cop_dem_1.json").read_text())["response"]
    (tile,) = listed_tiles(str(made.write_items(path, page["features"])), ImageryOptions(), None, None)
    assert (tile.access.s3, tile.access.region) == ("anonymous", "eu-central-1")


def test_a_reprocessed_overpass_counts_once_as_its_later_version(season, tmp_path):
    item = season[1][0]
    later = json.loads(json.dumps(item).replace("_20200909_", "_20230101_"))
    for order in ([item, later], [later, item]):
        assert [x.name for x in listed(made.write_items(tmp_path / "items.json", order))] == [later["id"]]


def test_overlapping_tiles_of_one_overpass_are_one_view(tmp_path, read):
    values, items = made.reflectance(), []
    for name, day, factor in (("T47QNG", "16", 1), ("T47QPG", "16", 1), ("T47QNG", "21", 1.2)):
        bands = dict(zip(KEYS, np.uint16(np.round(values * factor * 1e4)), strict=False))
        files = {
            k: made.stack(tmp_path / f"{name}{day}{k}.tif", x, transform=from_origin(5e5, 2e6, 20, 20))
            for k, x in bands.items()
        }
        items.append(
            made.item(f"S2A_{name}_201502{day}_0_L2A", files, tmp_path, f"2015-02-{day}", "sentinel-2-l2a")
        )
    made.assert_same(read(made.write_items(tmp_path / "items.json", items)), values * 1.1, 1e-4)


@pytest.mark.parametrize(
    "text", ["", "[1]", '{"type": "Catalog"}', '{"features": []}', '{"features": [{"id": 1}]}']
)
def test_a_file_that_holds_no_items_is_named(tmp_path, read, text):
    (tmp_path / "items.json").write_text(text)
    with pytest.raises(InputError, match=r"items\.json"):
        read(tmp_path / "items.json")
