"""Tiles and bricks: every match may be a whole period off, and all in the same way."""
