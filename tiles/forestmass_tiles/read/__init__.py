"""Rasters as values, and their pixels, near or far."""
