"""Reading local and remote rasters."""
