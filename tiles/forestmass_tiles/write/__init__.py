"""Stored tiles, cloud-optimised GeoTIFFs, and outputs that appear whole or not at all."""
