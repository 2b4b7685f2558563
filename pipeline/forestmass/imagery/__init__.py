"""Products, quality bits, composites and illumination."""
