"""The ground, the grid, the predictors at the plots, the tile and its sums."""
