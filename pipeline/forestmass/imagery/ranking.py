"""Each scene's cloud cover, by which a composite takes the clearest first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from forestmass.errors import InputError
from forestmass.field.region import Region
from forestmass.imagery.scene import BANDS, Scene
from forestmass.imagery.sources.stac import Item
from forestmass.imagery.sources.values import patches
from forestmass.imagery.view import Request, Viewer
from forestmass.options.imagery import DEFAULT_VIEWS, ImageryOptions
from forestmass.reasons import Reason
from forestmass_tiles.compiled import F32
from forestmass_tiles.run.runner import on_threads

MAX_VIEWS = 10_000  # they are counted in int16


def most_views(options: ImageryOptions) -> int | None:
    """The most clear views that a pixel takes, from --views. None is all."""
    text = (options.views or str(DEFAULT_VIEWS)).strip().lower()
    if text != "all" and not (text.isdecimal() and 0 < int(text) <= MAX_VIEWS):
        raise InputError(f"--views {options.views}: give a whole number from 1 to {MAX_VIEWS}, or all.")
    return None if text == "all" else int(text)


def ranked(
    scenes: Sequence[Scene], views: int | None, region: Region | None, *, may_read: bool
) -> list[Scene]:
    """The scenes of one composite with their limit of `views` and, if they exceed it, their cloud cover."""
    if views and len({scene.overpass or at for at, scene in enumerate(scenes)}) > views:
        shares = on_threads(partial(_cloud, region, may_read), scenes, None)
        scenes = [replace(scene, cloud=share) for scene, share in zip(scenes, shares, strict=True)]
    return [replace(scene, most_views=views) for scene in scenes]


def _cloud(region: Region | None, may_read: bool, scene: Scene) -> float:
    """The cloud cover that its Item states, or else the share of a sample that shows neither land nor water."""
    stated = Item(dict(scene.item), "").cloud if scene.item else None
    if stated is not None or not may_read:
        return stated or 0
    viewer = Viewer.of(scene, [band for band in BANDS if band in scene.bands], scene.grid)
    counts = np.zeros(256)
    for window in patches(scene.grid, region, count=4):
        view = viewer.view(Request(window, *np.ones((2, window.height, window.width), bool)))
        if scene.cloud_above or not viewer.qa_marks_fill:
            view.read(np.empty((len(viewer.scale), window.height, window.width), F32), as_stored=False)
        counts += np.bincount(view.reasons().ravel(), minlength=256)
    imaged = counts[: Reason.NO_SCENE].sum()
    return float(counts[Reason.CLOUD : Reason.NO_SCENE].sum() / imaged) if imaged else 1
