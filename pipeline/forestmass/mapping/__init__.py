"""The work of one tile: a surface turns features into values, which are stored and summed."""
