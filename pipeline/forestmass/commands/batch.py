"""`forestmass batch`: one model over many scenes, each on its own."""

import json
import logging
import re
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from forestmass.errors import InputError, Problems
from forestmass.imagery.finding import chosen_deliveries, scenes_of
from forestmass.imagery.periods import When, date_periods, last_year
from forestmass.imagery.scene import Scene
from forestmass.imagery.selection import year_of
from forestmass.imagery.sources.deliveries import Delivery
from forestmass.imagery.sources.opener import Opener
from forestmass.model.stored import Model
from forestmass.notices import Notice, collecting, tell, warn
from forestmass.options.commands import BatchOptions
from forestmass.options.entry import command
from forestmass.options.record import shareable
from forestmass.report.summary import Summary
from forestmass.site.preflight import check_site
from forestmass.tables import write_table
from forestmass.tables.results import as_columns
from forestmass.workflow.fit import model_quantity, stored_surface
from forestmass.workflow.head_start import HeadStart, head_start
from forestmass.workflow.map import fingerprint, workspace
from forestmass.workflow.open import SiteFiles, missing_choices, opener_of
from forestmass.workflow.publish import output_names
from forestmass.workflow.stages import from_surface
from forestmass.workflow.stored_model import check_fit, open_model
from forestmass_tiles.run.runner import close_all
from forestmass_tiles.write.outputs import is_intact

log = logging.getLogger(__name__)
SceneRow = dict[str, Any]
_NO_EFFECT = ("workers", "tile_size", "imagery")  # settings that do not change a scene's result
_FIGURES = (
    "unit",
    "map_total",
    "map_mean",
    "mapped_ha",
    "masked_out_ha",
    "no_data_ha",
    "total",
    "low",
    "high",
)


class _AlreadyMapped(Exception):
    """Leaves a scene's workspace without touching what it holds."""


@command(BatchOptions)
def batch(options: BatchOptions) -> list[SceneRow]:
    """Map each scene into `out`/NAME/, and return the rows of scenes.csv.

    A scene that fails has the status "failed" and its error, and the others go on. Scenes whose outputs are
    there already, from the same inputs, are not mapped again.
    """
    model, options = open_model(options)
    model_quantity(model, options)
    problems = Problems(missing_choices(options))
    opener = opener_of(options, problems)
    deliveries, period = [], date_periods(options)[""]
    with problems.gather():
        deliveries = chosen_deliveries(opener)

    @cache
    def files_in(year: int | None) -> tuple[SiteFiles, list[Notice], list[str]]:
        """The DEM, layers and masks for a year's scenes, with the notices and problems of opening them."""
        with collecting() as notices:
            found = Problems()
            files = SiteFiles.open(replace(opener, years={"": year or last_year(period)}), found)
        return files, notices, found.messages

    problems.messages += files_in(next((each.dates[0].year for each in deliveries if each.dates), None))[2]
    problems.raise_any()
    if not deliveries:
        raise InputError("--imagery is needed.")
    rows: list[SceneRow] = []
    with workspace(options, ["scenes.csv"]) as work, head_start(options) as ahead:
        job = _Batch(opener, files_in, model, options, ahead, work.scratch, Counter())
        for delivery in deliveries:
            rows += job.map_delivery(delivery)
        if all(row["status"] == "skipped" for row in rows):
            raise InputError("No scene reaches into the region. Check --imagery, --dates and --region-crs.")
        write_table(work.stage / "scenes.csv", as_columns(rows))
    log.info(
        "Scenes: %s",
        ", ".join(f"{count} {status}" for status, count in Counter(row["status"] for row in rows).items()),
    )
    warn("mapping.scenes_overlap")
    return rows


@dataclass(frozen=True)
class _Batch:
    opener: Opener
    files_in: Callable[[int | None], tuple[SiteFiles, list[Notice], list[str]]]  # masks may be yearly
    model: Model
    options: BatchOptions
    ahead: HeadStart
    scratch: Path
    folders: Counter[str]

    def map_delivery(self, delivery: Delivery) -> list[SceneRow]:
        try:
            scenes = scenes_of(delivery, self.opener, self.scratch)
            # The files of a split export are scenes of one name, and make one map.
            rows = [self._try(list(pieces)) for _, pieces in groupby(scenes, lambda scene: scene.name)]
        except (InputError, OSError) as error:
            return [_failed(delivery.name, error)]
        finally:
            close_all()
            shutil.rmtree(self.scratch, ignore_errors=True)  # or every bundle would stay unpacked to the end
        return rows or [_row(delivery.name, "skipped", note="it lies outside the region or the dates")]

    def _try(self, pieces: list[Scene]) -> SceneRow:
        try:
            return self._map(pieces, self._folder(pieces[0].name))
        except (InputError, OSError) as error:
            return _failed(pieces[0].name, error)

    def _folder(self, name: str) -> str:
        safe = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", name).strip(". ") or "scene"
        self.folders[safe.lower()] += 1
        return safe if (count := self.folders[safe.lower()]) == 1 else f"{safe}-{count}"

    def _map(self, pieces: list[Scene], folder: str) -> SceneRow:
        log.info("Scene %s", pieces[0].name)
        options, model, note = self.options, self.model, ""
        out = options.out / folder
        with suppress(_AlreadyMapped), collecting(), workspace(options, output_names(options), out) as work:
            files, notices, messages = self.files_in(year_of(pieces))
            problems = Problems(messages)
            problems.raise_any()
            for notice in notices:
                tell(notice)
            site = files.corrected(files.site({When(): tuple(pieces)}, footprint_only=True))
            fitted = stored_surface(check_fit(site, model), model, options)
            settings = {name: value for name, value in shareable(options).items() if name not in _NO_EFFECT}
            zone_names = getattr(site.boundaries.zones, "labels", None)
            mark = fingerprint(fitted.job, model.training, settings, zone_names)
            if is_intact(out) and _summary(out).get("fingerprint") == mark:
                note = "kept from an earlier run"
                raise _AlreadyMapped
            check_site(fitted.site, problems, may_be_empty=True)
            problems.raise_any()
            from_surface(fitted, options, work, self.ahead, fingerprint=mark)
        summary = _summary(out)
        areas = {f"{name}_ha": hectares for name, hectares in summary["area_ha"].items()}
        figures = summary | areas | summary.get("estimate", {})
        return _row(pieces[0].name, "ok" if areas["mapped_ha"] else "empty", folder, note, figures)


def _summary(folder: Path) -> Summary:
    with suppress(FileNotFoundError):
        return dict(json.loads((folder / "summary.json").read_bytes()))
    return {}


def _failed(name: str, error: Exception) -> SceneRow:
    log.error("%s: %s", name, error)
    return _row(name, "failed", note=" ".join(str(error).splitlines()))


def _row(
    scene: str, status: str, folder: str = "", note: str = "", figures: Summary | None = None
) -> SceneRow:
    return {
        "scene": scene,
        "status": status,
        **{key: (figures or {}).get(key) for key in _FIGURES},
        "folder": folder,
        "note": note,
    }
