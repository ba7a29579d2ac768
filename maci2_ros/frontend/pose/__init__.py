"""The camera's motion, from the points."""
