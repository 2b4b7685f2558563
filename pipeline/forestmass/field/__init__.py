"""Field plots, boundaries and tree equations."""
