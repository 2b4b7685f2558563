"""A model of an earlier run, checked against the inputs that it is now used on."""

from dataclasses import replace
from typing import TypeVar

from forestmass.errors import InputError
from forestmass.imagery.selection import compare, describe
from forestmass.model.stored import Model, load_model
from forestmass.notices import warn
from forestmass.options.commands import BatchOptions
from forestmass.options.marks import split
from forestmass.site import Site
from forestmass.site.class_layers import with_model_classes
from forestmass.site.grid import pixel_m

SAME_PIXEL = 4 / 3  # pixels within this factor of the model's give much the same slopes
T = TypeVar("T", bound=BatchOptions)


def open_model(options: T) -> tuple[Model, T]:
    """The model, and options that repeat its number of views and its topographic correction."""
    model = load_model(options.model, split(options.features), options.unit)
    if model.calibration:  # a stored model knows these itself
        options = replace(options, features=None, unit=None)
    if not options.views:
        options = replace(options, views=str((model.imagery or {}).get("views", "all")))
    if not model.imagery:
        return model, options
    corrected = model.imagery["topographic_correction"]
    if options.topographic_correction and not corrected:
        raise InputError(
            "The model learnt from uncorrected imagery. Leave out --topographic-correction, or train again with it."
        )
    return model, replace(options, topographic_correction=corrected)


def check_fit(site: Site, model: Model) -> Site:
    """The site as the model needs it: its class layers with the model's classes.

    Refuses inputs that the model cannot be used on, and warns of those that it did not learn from.
    """
    site = with_model_classes(site, model.features)
    layers = [replace(x, continuous=True) for x in site.stack.layers]  # as the model has them
    site = replace(site, stack=replace(site.stack, layers=tuple(layers)))
    site.stack.require(model.features, "The model")
    if model.imagery and site.stack.scenes:
        if model.imagery["topographic_correction"] and not site.stack.dem:
            raise InputError("The model learnt from topographically corrected imagery, and that needs --dem.")
        compare(model.imagery, describe(site.stack.scenes))
    elif site.stack.scenes:
        warn("mapping.imagery_not_recorded")
    if model.pixel_m and not 1 / SAME_PIXEL < pixel_m(site.grid) / model.pixel_m < SAME_PIXEL:
        warn("mapping.other_pixel_size", learnt=model.pixel_m, given=pixel_m(site.grid))
    return site
