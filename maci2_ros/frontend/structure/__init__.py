"""With one camera: the points' ranges, found from its own motion."""
