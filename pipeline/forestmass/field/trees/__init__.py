"""Tree equations, and plot biomass from tree lists."""
