"""The README's command, through a proxy on loopback that stands in for the Planetary Computer and its storage."""

import json
import re
import shlex
import ssl
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import trustme

import forestmass
import outputs
from imagery import made
from sample_data import landscape, sentinel
from servers import serving

STORAGE = "https://{}.blob.core.windows.net/{}/"
CONTAINERS = {
    "sentinel-2-l2a": ("sentinel2l2a01", "sentinel2-l2"),
    "cop-dem-glo-30": ("elevationeuwest", "copernicus-dem"),
    "esa-worldcover": ("ai4edataeuwest", "esa-worldcover"),
}


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    """The folder, whose first scene has lost a band, and the Items that its catalogue lists."""
    folder = tmp_path_factory.mktemp("provider")
    items = sentinel.build(folder, 256, 12, block=128)
    (folder / items[0]["assets"]["B11"]["href"]).unlink()
    cover = np.where(np.arange(256) < 20, 40, 10).astype("uint8") * np.ones((256, 1), "uint8")
    landscape.write(folder / "cover.tif", cover, sentinel.GRID, nodata=0)
    items += [
        made.item("dem", {"data": folder / "dem.tif"}, folder, "2021-04-22", "cop-dem-glo-30"),
        made.item("cover", {"map": folder / "cover.tif"}, folder, "2021-01-01", "esa-worldcover"),
    ]
    for item in items:
        for asset in item["assets"].values():
            asset["href"] = STORAGE.format(*CONTAINERS[item["collection"]]) + asset["href"]
    return folder, items


@pytest.fixture
def proxy(provider, tmp_path, monkeypatch):
    issuer, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("planetarycomputer.microsoft.com", "*.blob.core.windows.net").configure_cert(tls)
    issuer.cert_pem.write_to_path(tmp_path / "company.pem")
    with serving(provider[0], tls=tls, items=provider[1], token_uses=10**6, containers=True) as server:
        monkeypatch.setenv("https_proxy", server.url)
        monkeypatch.setenv("HTTPS_PROXY", server.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
        monkeypatch.setenv("FORESTMASS_CACHE", str(tmp_path / "cache"))
        yield server


@pytest.fixture
def readme(provider, tmp_path, cli):
    """Runs the README's command beside a county.shp and a plots.xlsx."""
    import geopandas
    import shapely

    box = np.add(provider[1][0]["bbox"], [0.001, 0.001, -0.001, -0.001])
    geopandas.GeoSeries([shapely.box(*box)], crs=4326).to_file(tmp_path / "county.shp")
    plots = pd.read_csv(provider[0] / "plots.csv")
    plots[plots.lon > box[0] + 0.004].to_excel(tmp_path / "plots.xlsx", index=False)
    text = (Path(__file__).parents[2] / "README.md").read_text("utf-8").replace("\\\n", "")
    _, *words = shlex.split(re.search(r".*forestmass run --imagery stac:.*", text)[0])
    return lambda command="run": cli(command, *words[1:], cwd=tmp_path)


def test_the_readmes_command_gives_the_total_of_the_same_files_on_disk(provider, proxy, readme, tmp_path):
    folder, items = provider
    proxy.only, proxy.fail_first, proxy.statuses, proxy.retry_after = "/token/", 1, (429,), 1
    done = readme()
    assert done.returncode == 0, done.stderr
    found, dead = outputs.summary(tmp_path / "out"), items[0]["id"]
    on_disk = forestmass.run(
        imagery=folder / "items.json",
        skip_scene=dead,
        **{"dem": folder / "dem.tif", "mask": folder / "cover.tif", "mask_values": "10"},
        **{"region": tmp_path / "county.shp", "plots": tmp_path / "plots.xlsx", "out": tmp_path / "disk"},
    )
    assert found["estimate"]["total"] == pytest.approx(on_disk["estimate"]["total"], rel=1e-6)
    assert found["estimate"]["mean"] == pytest.approx(
        outputs.band(folder / "truth.tif")[:, 20:].mean(), rel=0.08
    )
    assert dead in json.dumps(found["warnings"]) and dead not in json.dumps(found["imagery"])

    asked = [(path, status) for _, path, status, *_ in proxy.log]
    tokens = {f"/api/sas/v1/token/{account}/{container}" for account, container in CONTAINERS.values()}
    assert sorted(x for x in asked if "/token/" in x[0]) == sorted(
        [*((path, 200) for path in tokens), ("/api/sas/v1/token/sentinel2l2a01/sentinel2-l2", 429)]
    )
    assert asked.count(("/api/stac/v1/search", 200)) == 3 + 2  # the imagery comes in pages of five
    assert proxy.bytes < 0.4 * sum(path.stat().st_size for path in (folder / "scenes").rglob("*.tif"))
    written = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(b"SECRET" in content for content in [*written, (done.stdout + done.stderr).encode()])


def test_check_states_the_size_within_a_factor_of_two(proxy, readme):
    stated = float(re.search(r"about (\S+) GB", readme("check").stdout)[1]) * 1e9
    proxy.reset()
    assert readme().returncode == 0
    assert 0.5 < stated / sum(size for _, path, _, _, size in proxy.log if "/scenes/" in path) < 2


def test_a_token_service_that_fails_is_asked_once_and_named_once(proxy, readme):
    proxy.only, proxy.fail_every, proxy.statuses = "/token/sentinel", 1, (404,)
    done = readme()
    assert done.returncode == 2 and done.stderr.count("without this token") == 1 and "gone" not in done.stderr
    assert sum("/token/sentinel" in path for _, path, *_ in proxy.log) == 1


def test_an_unknown_issuer_names_the_setting(proxy, readme, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "SSL_CERT_FILE" in readme().stderr
