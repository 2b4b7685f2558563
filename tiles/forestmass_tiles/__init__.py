"""Tiled raster work on dask. Knows nothing of forests."""
