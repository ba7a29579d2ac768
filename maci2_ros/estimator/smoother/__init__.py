"""The fixed-lag smoother: its unknowns, factors, solver and noise scales."""
