"""Small synthetic imagery with known reflectance, and a way to see what forestmass reads from it."""

import json
import tarfile

import numpy as np
import rasterio
import shapely
from rasterio.warp import transform_bounds

import forestmass
from sample_data import landscape

NAMES = ("blue", "green", "red", "nir", "swir1", "swir2")
LEVEL2_NAMES = tuple(f"SR_B{number}" for number in range(2, 8))


def reflectance(seed=0, shape=(40, 50)):
    """Six bands of noisy forest, in steps that Level-2 counts hold exactly."""
    noise = np.random.default_rng(seed).uniform(0.8, 1.2, (6, *shape))
    return counts(np.reshape(landscape.FOREST, (6, 1, 1)) * noise) * 2.75e-5 - 0.2


def counts(values):
    return np.round((values + 0.2) / 2.75e-5).astype("uint16")


def clear(shape=(40, 50)):
    return np.full(shape, landscape.QA_CLEAR, "uint16")


def product_id(day="20150216"):
    return landscape.SCENE.replace("20150216", day)


def scene(folder, values, qa=None, name=landscape.SCENE, transform=landscape.ORIGIN, crs=landscape.CRS):
    """A Collection 2 Level-2 folder."""
    qa = clear(values.shape[1:]) if qa is None else qa
    layers = dict(zip(LEVEL2_NAMES, counts(values), strict=True))
    for label, array in (layers | {"QA_PIXEL": qa, "QA_RADSAT": np.zeros_like(qa)}).items():
        landscape.write(folder / name / f"{name}_{label}.TIF", array, transform, crs)
    (folder / name / f"{name}_MTL.txt").write_text(landscape.mtl(name, (46.0, 140.0)), "ascii")
    return folder / name


def stack(path, array, names=(), transform=landscape.ORIGIN, crs=landscape.CRS, nodata=None):
    landscape.write(path, np.asarray(array), transform, crs, nodata)
    with rasterio.open(path, "r+") as file:
        for index, name in enumerate(names):
            file.set_band_description(index + 1, name)
    return path


def bundle(folder, path):
    with tarfile.open(path, "w:" + {".gz": "gz", ".bz": "bz2"}.get(path.suffix, "")) as archive:
        for file in sorted(folder.iterdir()):
            archive.add(file, file.name)
    return path


def features(out, imagery, **options):
    """All bands that `features` writes, with NaN for nodata."""
    with rasterio.open(forestmass.write_features(imagery=imagery, out=out, **options)) as file:
        return file.read(masked=True).astype(float).filled(np.nan)


def assert_same(found, expected, atol=1e-6):
    np.testing.assert_allclose(found, expected, atol=atol, rtol=0)


def item(name, files, folder, day, collection="landsat-c2-l2", **properties):
    """A STAC Item whose assets, by their keys, are `files`, at addresses relative to `folder`."""
    with rasterio.open(next(iter(files.values()))) as file:
        box = transform_bounds(file.crs, 4326, *file.bounds)
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "collection": collection,
        "bbox": list(box),
        "geometry": json.loads(shapely.to_geojson(shapely.box(*box))),
        "properties": {"datetime": f"{day}T03:41:02Z", **properties},
        "links": [],
        "assets": {key: {"href": path.relative_to(folder).as_posix()} for key, path in files.items()},
    }


def write_items(path, items, at=""):
    """An ItemCollection, with `at` before each asset's address."""
    moved = [x | {"assets": {k: a | {"href": at + a["href"]} for k, a in x["assets"].items()}} for x in items]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": moved}))
    return path


def region(path, box):
    """A boundary in degrees."""
    path.write_text(shapely.to_geojson(shapely.box(*box)))
    return path


def named_features(out, imagery, **options):
    """What `features` writes, by name."""
    values = features(out, imagery, **options)
    with rasterio.open(out) as file:
        return dict(zip(file.descriptions, values, strict=True))
