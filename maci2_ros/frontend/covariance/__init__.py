"""How wrong the matches, the lenses and the stamps may be."""
