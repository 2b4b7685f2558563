"""The former home of `close_all`."""

from forestmass_tiles.runner import close_all

__all__ = ["close_all"]
