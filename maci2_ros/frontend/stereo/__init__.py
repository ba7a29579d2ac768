"""From the two views to points in space."""
